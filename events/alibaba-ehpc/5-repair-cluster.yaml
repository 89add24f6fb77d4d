idempotency_key: ehpc-repair-cluster-1
action: repair_cluster
cluster: reference
