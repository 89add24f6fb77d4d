"""Which cluster owns each cloud object: imports, retained objects and the migration."""
