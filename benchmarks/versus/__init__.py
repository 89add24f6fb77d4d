"""hpcplane and Terraform side by side: the two tools, and the cloud that watches them."""
