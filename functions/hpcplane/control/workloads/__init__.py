"""Whether a job can run on a cluster. Both operations and jobs ask this."""
