# Containers on AWS Batch for Nextflow, Snakemake or array jobs, mostly on Spot.
spec:
  provider: aws
  # region: us-east-1             # Default: the deployment's.
  scheduler: {type: batch}        # No node runs until a job waits.
  storage:
    references:                   # An EFS file system. It is kept when the cluster is deleted.
      mounts: [{path: /references}]
  access:                         # What jobs may reach. Their role is outputs.roles.job.
    submit_jobs: false            # True lets a head job submit more. Only an administrator sets it.
    # s3: [{prefix: "s3://bucket/work/", mode: write}]
  queues:
    head:                         # On demand, so that a workflow outlives its tasks.
      instance_types: [m6i.large]
      max_nodes: 2
    tasks:
      instance_types: [c6i, m6i, r6i]   # Families: Batch picks the size for each job.
      max_vcpus: 256
      capacity: {type: spot}
      root_disk: {size_gib: 500}  # Room for images and staged reads.
  job_templates:                  # hpcplane job submit CLUSTER --template hello
    hello:
      queue: tasks
      # image: quay.io/biocontainers/samtools:TAG
      command: echo "Sample $HPCPLANE_ARRAY_INDEX"
      array: "1-4"                # One run for each index.
      threads: 2
      memory: 4GiB
      wall_time: 1h
      rerunnable: true            # Run again if Spot takes the node.
