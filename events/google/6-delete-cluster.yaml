# The file system and the bucket are retained, and so is the network that the file system is in.
action: delete_cluster
cluster: climate
