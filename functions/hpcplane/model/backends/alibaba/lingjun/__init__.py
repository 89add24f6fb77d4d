"""Rules for specs on Lingjun."""
