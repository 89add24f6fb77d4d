"""EC2: networks, launch templates, placement groups and the catalog of instance types."""
