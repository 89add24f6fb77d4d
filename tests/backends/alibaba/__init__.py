"""Scenarios on Alibaba Cloud."""
