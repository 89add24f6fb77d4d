# A cluster in another account and Region. The account must be in the stack's AllowedAccounts
# and have account-role.yaml deployed. The sandbox allows this one.
action: apply_cluster
cluster: elsewhere
spec:
  account: "210987654321"
  region: us-west-2
  storage:
    home:
      retain: false
      mounts: [{path: /home}]
  queues:
    cpu: {instance_types: [c5.large], max_nodes: 4}
