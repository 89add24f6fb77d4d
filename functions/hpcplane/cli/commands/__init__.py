"""One module for each command or group. `main.COMMAND_MODULES` lists them."""
