"""Slurm clusters on AWS Parallel Computing Service."""
