# The whole cluster, as it would be kept in git. Queues and storage that are left out are removed.
# With no idempotency_key, each submit gets a fresh one.
action: apply_cluster
cluster: genomics
running_jobs: drain
spec:
  region: us-east-1
  description: Shared cluster for the sequencing teams
  labels:
    team: genomics
    cost-center: "4711"
  drift:
    mode: repair
  network:
    cidr: 10.20.0.0/16
    zones: [us-east-1a, us-east-1b]
  storage:
    shared:
      retain: true
      mounts:
        - {path: /home, remote_path: /home}
        - {path: /opt/apps, remote_path: /apps}
        - {path: /data, remote_path: /data}
  queues:
    cpu:
      instance_types: [c5.4xlarge]
      max_nodes: 32
      fair_share:
        shares: {physics: 2, biology: 1, chemistry: 0.5}
        decay_seconds: 3600
        compute_reservation: 50
