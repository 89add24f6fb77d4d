"""Rules for specs on Alibaba Cloud."""
