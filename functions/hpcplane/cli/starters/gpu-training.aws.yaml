# Training in containers on AWS Batch: one GPU to try things, and nodes of eight over EFA.
spec:
  provider: aws
  # region: us-east-1             # Default: the deployment's.
  scheduler: {type: batch}        # No node runs until a job waits.
  storage:
    checkpoints:                  # An EFS file system. It is kept when the cluster is deleted.
      mounts: [{path: /checkpoints}]
  # access:
  #   s3: [{prefix: "s3://bucket/datasets/"}]
  queues:
    debug:
      instance_types: [g5.2xlarge]
      max_nodes: 2
      root_disk: {size_gib: 200}  # Training images are large.
    train:
      instance_types: [p4d.24xlarge]
      max_nodes: 4
      interconnect: rdma          # EFA, for NCCL between nodes.
      scratch: /scratch           # The node's own NVMe disks.
      root_disk: {size_gib: 200}
      # capacity: {type: reserved, reservation: cr-0123456789abcdef0}
  job_templates:                  # hpcplane job submit CLUSTER --template hello
    hello:
      queue: debug
      image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
      command: nvidia-smi
      gpus: 1                     # On each node. For several, give `nodes` and the train queue.
      threads: 4
      shared_memory: 8GiB         # Data loaders need more than Docker's default.
      wall_time: 10m
