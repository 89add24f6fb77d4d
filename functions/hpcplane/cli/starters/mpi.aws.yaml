# Tightly coupled MPI jobs on Slurm with AWS PCS, over EFA, with Lustre for their results.
spec:
  provider: aws
  # region: us-east-1             # Default: the deployment's.
  scheduler:
    type: slurm                   # The controller is billed even when no job runs.
    size: small                   # Up to 32 nodes; medium takes 512. It cannot change later.
  storage:
    home:                         # An EFS file system. It is kept when the cluster is deleted.
      mounts: [{path: /home}]
    work:
      type: lustre                # Billed for its whole size, used or not.
      size_gib: 1200              # Or a multiple of 2400.
      retain: false               # Scratch space: it goes with the cluster.
      mounts: [{path: /work}]
  queues:
    mpi:
      instance_types: [c6i.32xlarge]    # 64 cores. The type must have EFA.
      max_nodes: 8
      interconnect: rdma          # EFA, one subnet and a placement group.
  # post_install: [{url: "s3://bucket/install-solver.sh"}]
  job_templates:                  # hpcplane job submit CLUSTER --template hello
    hello:
      command: srun hostname
      nodes: 2
      tasks: 64                   # Ranks on each node.
      wall_time: 10m
