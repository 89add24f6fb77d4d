"""Stand-ins for the services of Alibaba Cloud."""
