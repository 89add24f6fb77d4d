Image:
  Os: alinux2
HeadNode:
  InstanceType: t3.small
  Networking:
    SubnetId: <public subnet>
Scheduling:
  Scheduler: awsbatch
  AwsBatchQueues:
    - Name: Nightly_Runs
      CapacityType: SPOT
      Networking:
        SubnetIds: [${SUBNET}]
      ComputeResources:
        - Name: all
          InstanceTypes: [c5.2xlarge, m5.4xlarge]
          MinvCpus: 12
          MaxvCpus: 128
          SpotBidPercentage: 60
