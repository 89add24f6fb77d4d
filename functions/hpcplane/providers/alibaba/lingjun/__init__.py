"""The Lingjun back end: clusters of GPU machines that the account already holds."""
