"""Everything that talks to Slurm itself. PCS has no API for that, so SSM runs it on a login node.

`Accounts` belongs in every blueprint, with empty maps where there are no shares: it holds the
document through which jobs are read.
"""

from hpcplane.providers.aws.pcs.slurm.accounts import Accounts
from hpcplane.providers.aws.pcs.slurm.partitions import active_jobs, end_jobs
from hpcplane.providers.aws.pcs.slurm.runner import RUNNER

__all__ = ["RUNNER", "Accounts", "active_jobs", "end_jobs"]
