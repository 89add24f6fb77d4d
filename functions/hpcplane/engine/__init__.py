"""Plan, converge and drift over a graph of resources. Knows no cloud."""
