"""Installing the control plane in an AWS account.

The sandbox deploys itself with these modules as it starts, so they leave pydantic unimported.
"""
