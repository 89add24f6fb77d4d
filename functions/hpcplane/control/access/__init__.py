"""Who may do what: owners, editors, administrators and the deployment's rules."""
