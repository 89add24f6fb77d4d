"""E-HPC, in its API of 2024 and as much of that of 2018 as finding things needs."""
