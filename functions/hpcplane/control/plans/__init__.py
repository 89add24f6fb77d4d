"""Dry runs: what a request would change, with its warnings and footprint."""
