"""Setting timers. The sweep fires them."""
