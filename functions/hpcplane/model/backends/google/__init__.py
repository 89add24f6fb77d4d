"""Rules for specs on Google Cloud."""
