"""CloudTrail's records of each service's writes lead to the cluster and the resource."""

from urllib.parse import quote

from hpcplane.control.drift.cloud_events import note_change
from hpcplane.providers.aws.cloud_events import read_change
from tests.backends.aws.batch import BUCKET, allowed_bucket
from tests.providers.aws.pcs.site import slurm
from tests.support.plane import STEP_ROLE_ARN, Plane


def record(parameters, role="arn:aws:iam::123456789012:role/someone"):
    identity = {"arn": f"{role}/session", "sessionContext": {"sessionIssuer": {"arn": role}}}
    return {"detail": {"userIdentity": identity, "requestParameters": parameters}}


def test_events_of_fsx_pcs_and_ssm_name_the_resource_that_changed():
    plane = Plane()
    allowed_bucket(plane.aws("s3"))
    work = {"type": "lustre", "s3_link": f"s3://{BUCKET}/in/", "mounts": [{"path": "/work"}]}
    plane.apply("demo", slurm(storage={"work": work}))
    records = plane.store.records("demo", plane.cluster("demo").uid)
    held = {each.current.kind: each.current for each in records.values()}
    lustre, link = held["aws.lustre_file_system"], held["aws.lustre_s3_link"]
    cluster, queue = held["aws.pcs_cluster"], held["aws.pcs_queue"]
    group, document = held["aws.pcs_node_group"], held["aws.slurm_accounts"]
    for changed, parameters in [
        (lustre, {"fileSystemId": lustre.id, "storageCapacity": 2400}),
        (lustre, {"resourceARN": lustre.attributes["arn"], "tagKeys": ["team"]}),
        (link, {"associationId": link.id}),
        (cluster, {"clusterIdentifier": cluster.attributes["name"]}),
        (queue, {"clusterIdentifier": "any", "queueIdentifier": queue.id}),
        (group, {"clusterIdentifier": "any", "computeNodeGroupIdentifier": group.id}),
        (group, {"resourceArn": quote(group.attributes["arn"], safe="")}),
        (document, {"name": document.id}),
        (document, {"resourceType": "Document", "resourceId": document.id}),
    ]:
        change = read_change(record(parameters), STEP_ROLE_ARN)
        assert note_change(plane.services(), change.names, change.principal) == ["demo"]
        timer = plane.store.timer(plane.store.cluster("demo"), "check")
        assert [records[address].current for address in timer.data["principals"]] == [changed]
        plane.run()
        assert read_change(record(parameters, STEP_ROLE_ARN), STEP_ROLE_ARN) is None
