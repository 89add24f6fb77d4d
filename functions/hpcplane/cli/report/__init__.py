"""The fleet as one HTML page, which needs no network and no library."""
