# Thirty clusters for one afternoon's class, on one VPC and one NAT gateway.
# All expire. The network's own cluster waits for the last of the others, and then goes too.
- action: apply_cluster
  cluster: classroom
  spec:
    labels: {Course: hpc-101}
    expiry: {after: 4h}
- &seat
  action: apply_cluster
  cluster: seat-01
  context: {course: hpc-101}
  spec:
    labels: {Course: hpc-101}
    expiry: {after: 4h, running_jobs: end}
    network: {from_cluster: classroom}
    queues:
      cpu: {instance_types: [c5.large], max_nodes: 2}
- {<<: *seat, cluster: seat-02}
- {<<: *seat, cluster: seat-03}
- {<<: *seat, cluster: seat-04}
- {<<: *seat, cluster: seat-05}
- {<<: *seat, cluster: seat-06}
- {<<: *seat, cluster: seat-07}
- {<<: *seat, cluster: seat-08}
- {<<: *seat, cluster: seat-09}
- {<<: *seat, cluster: seat-10}
- {<<: *seat, cluster: seat-11}
- {<<: *seat, cluster: seat-12}
- {<<: *seat, cluster: seat-13}
- {<<: *seat, cluster: seat-14}
- {<<: *seat, cluster: seat-15}
- {<<: *seat, cluster: seat-16}
- {<<: *seat, cluster: seat-17}
- {<<: *seat, cluster: seat-18}
- {<<: *seat, cluster: seat-19}
- {<<: *seat, cluster: seat-20}
- {<<: *seat, cluster: seat-21}
- {<<: *seat, cluster: seat-22}
- {<<: *seat, cluster: seat-23}
- {<<: *seat, cluster: seat-24}
- {<<: *seat, cluster: seat-25}
- {<<: *seat, cluster: seat-26}
- {<<: *seat, cluster: seat-27}
- {<<: *seat, cluster: seat-28}
- {<<: *seat, cluster: seat-29}
- {<<: *seat, cluster: seat-30}
