"""What the functions do: intake, the lane, the steps of an operation, drift and the sweep."""
