"""NAS file systems, new or existing, and their mount targets in a cluster's VPC."""
