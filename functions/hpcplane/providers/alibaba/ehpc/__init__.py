"""Elastic High Performance Computing, by its API of 2024-07-30."""
