"""What a request would make of a cluster, worked out by reads alone."""
