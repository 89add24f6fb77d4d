# The file system is retained, and the result gives its id.
idempotency_key: ehpc-delete-cluster-1
action: delete_cluster
cluster: reference
