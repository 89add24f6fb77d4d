# Slurm in a VPC with no route out. Nodes reach AWS through endpoints, and all else through the
# organisation's proxy. Disks and /home are encrypted with a customer key.
# The sandbox has this key and this proxy service. In a real account, name your own.
action: apply_cluster
cluster: closed
spec:
  scheduler: {type: slurm}
  labels: {CostCenter: "4711", Owner: research-computing}
  kms_key: alias/hpcplane-sample
  network:
    internet: none
    proxy: http://proxy.example.com:3128
    proxy_service: com.amazonaws.vpce.us-east-1.vpce-svc-0123456789abcdef0
    ca_bundle: |
      -----BEGIN CERTIFICATE-----
      MIIBjDCCATGgAwIBAgIUCsY63ZvE9nrgkqzsBuv1agZZmK8wCgYIKoZIzj0EAwIw
      GzEZMBcGA1UEAwwQRXhhbXBsZSBwcm94eSBDQTAeFw0yNjEyMjUxNDM3MzVaFw00
      NjEyMjAxNDM3MzVaMBsxGTAXBgNVBAMMEEV4YW1wbGUgcHJveHkgQ0EwWTATBgcq
      hkjOPQIBBggqhkjOPQMBBwNCAASclp14clw66ehOHhrf3xcfCZSfGnKl6GBxgTD4
      419CcKgD7u9jwvjvzkeMvF5sB06Qy8vFBH+GJ9xXfM0JEnnqo1MwUTAdBgNVHQ4E
      FgQUvKZLm5KD/L6PKGwWOCHOxScDvBgwHwYDVR0jBBgwFoAUvKZLm5KD/L6PKGwW
      OCHOxScDvBgwDwYDVR0TAQH/BAUwAwEB/zAKBggqhkjOPQQDAgNJADBGAiEA2iVl
      HCNLrL3Wxk5QNXsZCnj9YWiMdLM+kmj5+Mw9LnkCIQCFHUAESw09OMm1Woi8UK7t
      SpiheX7OVR3q6dOpbl5unQ==
      -----END CERTIFICATE-----
  pre_install:
    - url: https://tools.example.com/harden.sh
      arguments: [--level, "2"]
  storage:
    home:
      mounts: [{path: /home}]
  queues:
    cpu: {instance_types: [c6i.2xlarge], max_nodes: 8}
