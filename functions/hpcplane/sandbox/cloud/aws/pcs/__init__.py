"""AWS Parallel Computing Service: clusters, compute node groups, queues and their instances."""
