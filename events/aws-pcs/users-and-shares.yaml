# People who log in by SSH from one range, and two groups that share the nodes two to one.
action: apply_cluster
cluster: lab
spec:
  scheduler:
    type: slurm
    size: medium
    idle_time: 5m
    settings: {MaxArraySize: "5001"}
  login:
    public_address: true
    services:
      - {name: ssh, port: 22, source_cidrs: [203.0.113.0/24]}
  storage:
    home:
      mounts: [{path: /home}]
  users:
    physicist:
      share: physics
      ssh_keys:
        - ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA replace-me
    biologist: {share: biology, uid: 2001}
  applications:
    - {name: build-essential, roles: [login]}
  queues:
    cpu:
      instance_types: [c6i.8xlarge, c5.9xlarge]
      max_nodes: 40
      capacity: {type: spot}
      fair_share:
        shares: {physics: 2, biology: 1}
        decay_seconds: 86400
