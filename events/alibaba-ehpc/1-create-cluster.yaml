# A Slurm cluster on E-HPC, with a login node and one file system.
idempotency_key: ehpc-create-1
action: create_cluster
cluster: reference
spec:
  provider: alibaba
  region: cn-hangzhou
  scheduler: {type: slurm, version: 22.05.8}
  network:
    cidr: 10.0.0.0/8
    zones: [cn-hangzhou-k]
    internet: none
  storage:
    shared:
      alibaba:
        nas: {storage_type: Capacity}
      mounts:
        - {path: /home, options: "vers=3,nolock,proto=tcp,noresvport"}
        - {path: /opt, options: "vers=3,nolock,proto=tcp,noresvport"}
        - {path: /ehpcdata, options: "vers=3,nolock,proto=tcp,noresvport"}
  login:
    instance_type: ecs.c7.xlarge
    data_disks:
      - {type: cloud_essd, size_gib: 40, performance_level: PL0}
    public_address: true
    services:  # Put your own addresses here.
      - {name: SSH, port: 22, source_cidrs: [198.51.100.0/24]}
      - {name: VNC, port: 12016, source_cidrs: [198.51.100.0/24]}
      - {name: CLIENT, port: 12011, source_cidrs: [198.51.100.0/24]}
  queues:
    autoque1: {}
  alibaba:
    vswitch_cidrs: {cn-hangzhou-k: 10.0.0.0/24}
    ehpc:
      category: Standard
      mode: Integrated
      manager:
        instance_type: ecs.c6.xlarge
        root_disk: {type: cloud_essd, size_gib: 40, performance_level: PL0}
      dns: {type: nis, version: "1.0"}
      directory_service: {type: nis, version: "1.0"}
