"""Starting and ending operations, one at a time for each cluster."""
