"""A cluster's VPC, vSwitches and security group, new or existing, and its NAT gateway."""
