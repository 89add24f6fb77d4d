"""The programs that run on a login node, as root, with its own Python (3.8 or later)."""
