idempotency_key: ehpc-update-queue-1
action: update_queue
cluster: reference
name: mpi
queue: {min_nodes: 2, max_nodes: 32}
