"""Lingjun: its networks, its clusters of machines, and its experiments."""
