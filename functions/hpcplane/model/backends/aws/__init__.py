"""Rules for specs on AWS."""
