"""Scenarios on Google Cloud."""
