"""Google Cluster Director, with the network and storage that its clusters use."""
