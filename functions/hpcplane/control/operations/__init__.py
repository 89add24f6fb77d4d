"""The Lambda steps of an operation: Begin, the engine's steps, and Finish."""
