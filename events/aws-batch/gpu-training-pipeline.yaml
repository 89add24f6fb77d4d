# A GPU cluster, and a pipeline that checks the nodes, trains on two of them, and evaluates.
- action: apply_cluster
  cluster: training
  spec:
    verify: true
    storage:
      shared:
        mounts: [{path: /shared}]
    queues:
      gpu:
        instance_types: [p4d.24xlarge]
        max_nodes: 4
        interconnect: rdma
    job_templates:
      torch:
        image: "pytorch/pytorch:{pytorch_version}-cuda{cuda_version}-cudnn9-runtime"
        command: >-
          torchrun --nnodes $HPCPLANE_NODES --nproc-per-node $HPCPLANE_GPUS
          --node-rank ${HPCPLANE_NODE_INDEX:-0} --master-addr ${HPCPLANE_MAIN_ADDRESS:-localhost}
          "$SCRIPT"
        working_directory: /shared/resnet
        stdout: /shared/logs/%j.out
        wall_time: 3d
        rerunnable: true
    pipelines:
      resnet:
        stages:
          - &stage
            name: check
            workload: torch
            scene: baseline
            cpus: 8
            gpus: 1
            memory: 64GiB
            shared_memory: 16GiB
            pytorch_version: "2.5.1"
            cuda_version: "12.4"
            settings: {SCRIPT: check.py}
          - <<: *stage
            name: train
            scene: training
            workers: 2
            cpus: 96
            gpus: 8
            memory: 1000GiB
            shared_memory: 256GiB
            settings: {SCRIPT: train.py, EPOCHS: "90"}
          - <<: *stage
            name: evaluate
            settings: {SCRIPT: evaluate.py}

- action: submit_job
  cluster: training
  pipeline: resnet
