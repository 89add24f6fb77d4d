import pytest

from hpcplane.engine.kind import Owner
from hpcplane.model.errors import RefusedError
from hpcplane.model.requests import ImportSource
from hpcplane.providers.aws.batch.discovery import discover
from tests.providers.aws.batch.hand_made import ALLOWED, HandMade

OWNER = Owner("test", "lab", "0123456789ab")


def test_the_spec_is_derived_from_the_queues(aws, cloud):
    made = HandMade(cloud)
    made.queue("Nightly_Runs", weights={"a": 0.25, "b*": 2})
    template = {"launchTemplateName": "theirs"}
    made.queue("nightly-runs", made.environment("e", securityGroupIds=[], launchTemplate=template))
    made.queue("2026")
    spec = discover(
        aws,
        OWNER,
        ImportSource(provider="aws", ids=["Nightly_Runs", "nightly-runs", "2026", "2026"]),
    ).spec
    assert list(spec.queues) == ["nightly-runs", "nightly-runs-2", "queue-2026"]
    queue = spec.queues["nightly-runs"]
    assert (queue.min_nodes, queue.max_vcpus) == (2, 50)
    assert queue.fair_share.shares == {"a": 4, "b*": 0.5}
    assert spec.network.existing.model_dump() == {
        "vpc_id": made.vpc,
        "subnet_ids": [made.subnet],
        "security_group_ids": [made.group],
    }


def test_ids_that_name_no_job_queue_are_left_to_another_back_end(aws):
    assert discover(aws, OWNER, ImportSource(provider="aws", ids=["pcs_0123456789"])) is None


REFUSALS = {
    "Tag it hpcplane:allow=true": lambda m: m.queue("q", m.environment("e", tags={})),
    "belongs to the cluster": lambda m: m.queue("q", tags=ALLOWED | {"hpcplane:uid": "f" * 12}),
    "is FARGATE": lambda m: m.queue("q", m.environment("e", type="FARGATE")),
    "has 2 compute environments": lambda m: m.queue("q", m.environment("a"), m.environment("b")),
    "The job queue other uses": lambda m: m.queue("q", m.queue("other")),
    "is DISABLED": lambda m: m.queue("q", state="DISABLED"),
    "has no job queue arn:": lambda m: "arn:aws:batch:us-east-1:123456789012:job-queue/none",
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_cannot_be_adopted_is_refused_with_the_reason(aws, cloud, words):
    id_ = REFUSALS[words](HandMade(cloud))
    with pytest.raises(RefusedError, match=words) as refusal:
        discover(aws, OWNER, ImportSource(provider="aws", ids=[id_]))
    assert refusal.value.error.path == "source.ids.0"
