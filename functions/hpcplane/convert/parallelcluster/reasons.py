"""ParallelCluster's fields that need no carrying over, and why others cannot be."""

from hpcplane.convert.source import Field, bare

# By the end of a field's path: the value that every cluster has anyway.
_HOLDS = {
    "Encrypted": "true",
    "DeleteOnTermination": "true",
    "DisableSimultaneousMultithreading": "true",
    "ImdsSupport": "v2.0",
    "DataCompressionType": "lz4",
    "PerUnitStorageThroughput": "125",
    "FsxLustreSettings.DeploymentType": "persistent2",
    "FsxLustreSettings.StorageType": "ssd",
    "QueueUpdateStrategy": "drain",
    "Dcv.Enabled": "false",
    "Efa.GdrSupport": "false",
}

_ROLES = "All nodes share one role. Use `access`, or `iam` with what the deployment allows."
_GROUPS = (
    "All nodes share their groups. To use yours, list them in network.existing."
    "security_group_ids, with one that admits all traffic from itself."
)
_BATCH_SCALES = "Batch decides this itself, and never pays more than the On-Demand price."

# By a part of a field's path. The first that fits is given.
REASONS = {
    "Image.Os": "Nodes run AWS's image for the scheduler: Ubuntu 24.04, or on Batch Amazon Linux.",
    "CustomAmi": "A ParallelCluster image lacks the agent of PCS or Batch. Use `image`.",
    "Ssh.KeyName": "There is no key pair. Use Session Manager, or put public keys in `users`.",
    "Dcv": "No remote desktop is installed. Use post_install and login.services.",
    "SecurityGroups": _GROUPS,
    "AdditionalSecurityGroups": _GROUPS,
    "AssignPublicIp": "The subnet decides this, or in a new network `network.internet`.",
    "ElasticIp": "An address of your own cannot be attached. Use login.public_address.",
    "PlacementGroup": "A queue gets a placement group of its own if, and only if, it has EFA.",
    "CapacityReservationTarget": "Each compute resource has a reservation of its own.",
    "Proxy": "All nodes share one proxy. Give it as network.proxy.",
    "Iam": _ROLES,
    "DisableSimultaneousMultithreading": "PCS turns hyper-threading off on every node.",
    "SpotPrice": "No price can be set. Spot never costs more than On-Demand.",
    "SpotBidPercentage": _BATCH_SCALES,
    "DesiredvCpus": _BATCH_SCALES,
    "Encrypted": "Disks and file systems are always encrypted.",
    "KmsKeyId": "A cluster has one key. Without `kms_key`, that is the account's default.",
    "EphemeralVolume": "Local disks are mounted on compute nodes only.",
    "OnNodeUpdated": "Nodes are replaced, not updated, so nothing runs on an update.",
    "QueueUpdateStrategy": "A changed node is replaced once its jobs have ended.",
    "Database": "PCS runs the accounting database itself.",
    "ExternalSlurmdbd": "PCS runs the accounting database itself.",
    "SlurmQueues.*.CustomSlurmSettings": "Only the whole cluster takes Slurm settings.",
    "SlurmQueues.*.Tags": "Only the whole cluster takes labels.",
    "EbsSettings": "EFS grows as it is filled, and has no such setting.",
    "EfsSettings": "EFS is made with elastic throughput, and mounted without TLS or IAM.",
    "ExportPath": "Nothing is written back to S3. Copy results there in the job.",
    "AutoExportPolicy": "Nothing is written back to S3. Copy results there in the job.",
    "DataRepositoryAssociations": "Lustre has one link to S3, which follows the bucket's changes.",
    "AutoImportPolicy": "Lustre has one link to S3, which follows the bucket's changes.",
    "FsxLustreSettings": "Lustre is persistent SSD at 125 MB/s for each TiB, without backups.",
    "Monitoring": "No dashboard, alarm or log agent is set up on the nodes.",
    "Imds": "Nodes require IMDSv2. On PCS, only root and system accounts get the node's role.",
}


def accept_what_holds(source: Field) -> None:
    for field in source.walk():
        said = "true" if field.is_true else "false" if field.is_false else bare(field.word)
        path = bare(f".{field.path}")
        if any(said == value and path.endswith(bare(f".{end}")) for end, value in _HOLDS.items()):
            field.accept()
