"""Rules for specs on AWS PCS."""
