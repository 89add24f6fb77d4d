# A Slurm cluster with a login node, /home, /opt and two queues, and then an array job on it.
- action: apply_cluster
  cluster: physics
  spec:
    scheduler: {type: slurm, accounting: true}
    login: {instance_type: m6i.large}
    storage:
      shared:
        mounts:
          - {path: /home, remote_path: /home}
          - {path: /opt, remote_path: /opt}
    queues:
      cpu: {instance_types: [c6i.2xlarge], max_nodes: 8}
      gpu: {instance_types: [g5.2xlarge], max_nodes: 2}

- action: submit_job
  cluster: physics
  job:
    queue: cpu
    array: 1-4
    wall_time: 10m
    command: echo "Hello from index $HPCPLANE_ARRAY_INDEX"
