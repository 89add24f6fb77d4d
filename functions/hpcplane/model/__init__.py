"""Specs, requests, operations and events. No I/O."""
