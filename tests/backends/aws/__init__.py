"""Scenarios on AWS."""
