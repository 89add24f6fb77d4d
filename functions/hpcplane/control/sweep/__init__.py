"""The sweep, which runs every minute: it fires timers and restarts work that was dropped."""
