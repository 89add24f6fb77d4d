"""Drift checks: scheduled, requested, or started by a cloud event."""
