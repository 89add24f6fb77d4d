"""One module for each command or group, found by `main`."""
