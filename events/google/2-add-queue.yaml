# GPU nodes that start when Google has capacity, and live for two days at most.
action: add_queue
cluster: climate
name: gpu
queue:
  instance_types: [a3-megagpu-8g]
  max_nodes: 4
  capacity: {type: flex_start, max_duration: 2d}
  root_disk: {size_gib: 200}
