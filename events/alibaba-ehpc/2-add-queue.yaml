# Spot nodes with eRDMA, and on-demand ones when there is no Spot capacity.
idempotency_key: ehpc-add-queue-1
action: add_queue
cluster: reference
name: mpi
queue:
  instance_types: [ecs.c8i.8xlarge, ecs.g8i.8xlarge]
  max_nodes: 8
  capacity: {type: spot, on_demand_fallback: true}
  interconnect: rdma
  hyper_threading: false
  hostname_prefix: mpi
