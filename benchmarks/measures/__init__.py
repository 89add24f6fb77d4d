"""One module for each subject of the performance table. See benchmarks/rows.py."""
