"""The back ends on Alibaba Cloud."""
