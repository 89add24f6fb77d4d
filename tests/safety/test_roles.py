"""What node and job roles may do. An older cluster keeps its roles until it asks."""

from unittest.mock import patch

import pytest

from tests.control.organisation.office import office
from tests.control.scene import spec
from tests.infra.iam_rules import tag_keys
from tests.infra.policies import Deployed, Policy, Question
from tests.safety.clouds import dry_run
from tests.support.plane import ACCOUNT, REGION

LABELS = {"project": "genomes"}
LAB = spec(labels=LABELS, access={"submit_jobs": True})


def lab(*, old=False, given=LAB):
    plane = office()
    if old:
        with patch("hpcplane.model.old_roles.uses", return_value=[]):
            plane.apply("lab", given)
    else:
        plane.apply("lab", given)
    return plane


def made(plane, type_, cluster="lab"):
    found = (item for item in plane.cloud.inventory() if item.type == type_)
    return [item for item in found if item.tags.get("hpcplane:cluster") == cluster]


def labels_on_roles(plane):
    roles = made(plane, "role")
    assert roles
    return {(k, v) for role in roles for k, v in role.tags.items() if not k.startswith("hpcplane:")}


def verdicts(plane, name, question):
    """Those of the role's own policy and of the boundary."""
    iam, role = plane.aws("iam"), plane.ids("lab")[f"cluster.{name}_role"]
    (tags,) = (item.tags for item in made(plane, "role") if item.id == role)
    document = iam.get_role_policy(RoleName=role, PolicyName=name)["PolicyDocument"]
    own = Policy(document["Statement"], tags)
    return own.allows(question), Deployed().boundary(tags).allows(question)


def joining(plane, cluster):
    (environment,) = made(plane, "compute_environment", cluster)
    arn = environment.data["ecsClusterArn"]
    member = arn.replace(":cluster/", ":container-instance/") + "/1"
    return [
        Question("ecs:RegisterContainerInstance", arn),
        Question("ecs:Poll", member, {"ecs:cluster": arn}),
    ]


def pull(account=ACCOUNT[::-1]):
    return Question("ecr:BatchGetImage", f"arn:aws:ecr:{REGION}:{account}:repository/image")


def tagged_submission(plane):
    (queue,) = made(plane, "job_queue")
    context = tag_keys("Resource", queue.tags) | {"aws:TagKeys": ["sample"]}
    return Question("batch:TagResource", queue.data["jobQueueArn"], context)


@pytest.mark.parametrize("old", [False, True])
def test_a_node_joins_its_own_ecs_cluster_and_no_other(old):
    plane = lab(old=old)
    plane.apply("other", spec())
    assert {verdicts(plane, "node", each) for each in joining(plane, "lab")} == {(True, True)}
    assert {verdicts(plane, "node", each) for each in joining(plane, "other")} == {(old, False)}


def test_a_node_pulls_from_other_accounts_only_what_is_named_and_aws_own_images():
    plane, deep_learning = lab(), pull("763104351884")
    assert [all(verdicts(plane, "node", each)) for each in (pull(), deep_learning)] == [False, True]
    plane.apply("lab", spec(access={"ecr": [pull().resource]}))
    assert all(all(verdicts(plane, "node", each)) for each in (pull(), deep_learning))


def test_a_job_may_submit_a_job_with_tags():
    plane = lab()
    assert verdicts(plane, "job", tagged_submission(plane)) == (True, True)


@pytest.mark.parametrize(
    "given", [LAB, spec(labels=LABELS, scheduler={"type": "slurm"})], ids=["batch", "pcs"]
)
def test_labels_are_no_principal_tags(given):
    plane = lab(given=given)
    assert labels_on_roles(plane) == set()
    assert all(LABELS.items() <= item.tags.items() for item in made(plane, "launch_template"))


def test_an_older_cluster_cannot_put_a_new_label_on_its_roles():
    plane = lab(old=True)
    plane.apply("lab", LAB | {"labels": {"project": "payroll"}})
    assert labels_on_roles(plane) == set()
    plane.apply("lab", LAB)
    assert labels_on_roles(plane) == set()


def test_an_older_cluster_keeps_its_roles_and_is_warned_until_it_asks():
    plane = lab(old=True)

    def state():
        return (
            len(dry_run(plane, "apply_cluster", spec=LAB)["warnings"]),
            labels_on_roles(plane),
            all(verdicts(plane, "node", pull())),
            all(verdicts(plane, "job", tagged_submission(plane))),
        )

    plane.apply("lab", LAB)
    plane.succeed("repair_cluster", "lab")
    assert state() == (3, {*LABELS.items()}, True, False)
    changes = dry_run(plane, "update_defaults")["changes"]
    assert {(c["address"], c["action"]) for c in changes} == {
        ("cluster.node_role", "update"),
        ("cluster.job_role", "update"),
    }
    plane.succeed("update_defaults", "lab")
    assert state() == (0, set(), False, True)
    assert plane.drift("lab").findings == []
