"""Everything that talks to Slurm itself. PCS has no API for that, so SSM runs it on a login node.

`Accounts` belongs in every blueprint, with empty maps where there are no shares: it holds the
document through which jobs are read.
"""
