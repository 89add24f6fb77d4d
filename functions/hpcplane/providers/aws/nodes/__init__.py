"""What nodes are made from, whichever scheduler starts them."""
