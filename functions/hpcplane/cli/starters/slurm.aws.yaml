# Slurm on AWS PCS, with a login node, shared homes and two partitions.
spec:
  provider: aws
  # region: us-east-1             # Default: the deployment's.
  scheduler:
    type: slurm                   # The controller is billed even when no job runs.
    size: small                   # Up to 32 nodes; medium takes 512. It cannot change later.
  login:
    instance_type: m6i.large      # Always on. Reach it through Session Manager, or open SSH:
    # public_address: true
    # services: [{port: 22, source_cidrs: [198.51.100.0/24]}]
  storage:
    shared:                       # An EFS file system. It is kept when the cluster is deleted.
      mounts:
        - {path: /home, remote_path: /home}
        - {path: /apps, remote_path: /apps}
  users:
    researcher:
      ssh_keys: []                # Each is the line of a file like id_ed25519.pub.
  queues:                         # Each is a partition. The first is the default.
    cpu:
      instance_types: [c6i.2xlarge]
      max_nodes: 8                # Nodes start when jobs wait, and go when they are idle.
    spot:
      instance_types: [c6i.2xlarge, m6i.2xlarge]
      max_nodes: 16
      capacity: {type: spot}      # Cheaper, but AWS may take a node back.
  job_templates:                  # hpcplane job submit CLUSTER --template hello
    hello:
      queue: cpu
      user: researcher
      command: srun hostname
      wall_time: 5m
