action: update_queue
cluster: climate
name: cpu
queue:
  max_nodes: 32
