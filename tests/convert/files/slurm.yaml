Region: us-east-1
Image:
  Os: alinux2023
Tags:
  - Key: Project
    Value: tides 22.10
  - Key: Budget
    Value: "$40 (monthly)"
HeadNode:
  InstanceType: m6i.xlarge
  Networking:
    SubnetId: subnet-0aaaaaaaaaaaaaaa1
  Ssh:
    KeyName: operators
    AllowedIps: 198.51.100.0/24
  LocalStorage:
    RootVolume:
      Size: 40
      Encrypted: true
  CustomActions:
    OnNodeConfigured:
      Script: https://example.org/login.sh
      Args: [--release, 22.10, --db-password, hunter2]
Scheduling:
  Scheduler: slurm
  SlurmSettings:
    ScaledownIdletime: 15
    CustomSlurmSettings:
      - MaxArraySize: 5000
      - SlurmdTimeout: ${TIMEOUT}
  SlurmQueues:
    - Name: general
      CapacityType: SPOT
      Networking:
        SubnetIds:
          - subnet-0bbbbbbbbbbbbbbb2
      Iam:
        S3Access:
          - BucketName: tide-gauges
            KeyName: raw/*
            EnableWriteAccess: true
      ComputeResources:
        - Name: compute
          InstanceType: c6i.2xlarge
          MinCount: 1
          MaxCount: 6
        - Name: memory
          InstanceType: r6i.2xlarge
          MaxCount: 6
        - Name: gpu
          InstanceType: g5.2xlarge
          MaxCount: 1
          SpotPrice: 0.75
    - Name: mpi
      Networking:
        SubnetIds:
          - subnet-0bbbbbbbbbbbbbbb2
        PlacementGroup:
          Enabled: true
      ComputeSettings:
        LocalStorage:
          RootVolume:
            Size: 120
            VolumeType: gp2
            Iops: 360
      CapacityReservationTarget:
        CapacityReservationId: cr-0cccccccccccccc03
      ComputeResources:
        - Name: large
          InstanceType: c6i.32xlarge
          DisableSimultaneousMultithreading: true
          Efa:
            Enabled: true
SharedStorage:
  - Name: apps
    MountDir: apps
    StorageType: Efs
    EfsSettings:
      FileSystemId: fs-0ddddddddddddddd4
  - Name: work
    MountDir: /work
    StorageType: FsxLustre
    FsxLustreSettings:
      StorageCapacity: 3600
      DeploymentType: SCRATCH_2
      DeletionPolicy: Delete
      ImportPath: s3://tide-gauges/raw
