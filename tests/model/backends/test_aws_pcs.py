import pytest

from hpcplane.model.backends.aws.pcs import rules
from hpcplane.model.backends.aws.pcs import shares as aws_pcs_shares
from hpcplane.model.checks import check_spec
from hpcplane.model.spec import Spec

HOME = {"storage": {"home": {"mounts": [{"path": "/home"}]}}}
DIRECTORY = {"servers": ["ldaps://ldap.example.com"], "base_dn": "dc=example"}


def slurm(fields):
    scheduler = {"type": "slurm"} | fields.get("scheduler", {})
    return Spec.model_validate(fields | {"scheduler": scheduler})


def sharing(*policies, **fields):
    return {"queues": {f"q{n}": {"fair_share": each} for n, each in enumerate(policies)}} | fields


def mounting(**mount):
    return {"storage": {"s": {"mounts": [mount]}}}


ONE = {"shares": {"a": 1}}
REFUSED = {
    "queues.q0.fair_share.compute_reservation": sharing({"compute_reservation": 50}),
    "queues.q1.fair_share.decay_seconds": sharing({"decay_seconds": 60}, {"decay_seconds": 120}),
    "queues.q0.fair_share.decay_seconds": sharing({"decay_seconds": 90}),
    "queues.q1.fair_share.shares.a": sharing(ONE, {"shares": {"a": 2}}),
    "queues.q1.fair_share.shares.A": sharing(ONE, {"shares": {"A": 1}}),
    "queues.q0.fair_share.shares.lab*": sharing({"shares": {"lab*": 1}}),
    "queues.q0.fair_share.shares.root": sharing({"shares": {"root": 1}}),
    "queues.q0.fair_share.shares": sharing({"shares": {"a": 1e-12, "b": 1}}),
    "queues.q0.fair_share.default_share": sharing(ONE | {"default_share": "b"}),
    "queues.q1.fair_share.default_share": sharing(
        ONE | {"default_share": "a"}, {"shares": {"b": 1}, "default_share": "b"}
    ),
    "scheduler.accounting": sharing(ONE, scheduler={"accounting": False}),
    "users.none.share": sharing(ONE, users={"none": {}}, **HOME),
    "users.wrong.share": sharing(ONE, users={"wrong": {"share": "b"}}, **HOME),
    "users": {
        "users": {"user1": {}},
        **mounting(path="/home", roles=["login"]),
        "queues": {"q": {}},
    },
    "users.ubuntu": {"users": {"ubuntu": {}}, **HOME},
    "users.b.uid": {"users": {"a": {"uid": 2000}, "b": {"uid": 2000}}, **HOME},
    "users.a.ssh_keys.0": {"users": {"a": {"ssh_keys": ["ssh-rsa AAAA"]}}, **HOME},
    "directory.servers.0": {"directory": DIRECTORY | {"servers": ["ldap://plain"]}, **HOME},
    "directory.password_secret": {
        "directory": DIRECTORY | {"bind_dn": "cn=r", "password_secret": "prod/db"},
        **HOME,
    },
    "scheduler.version": {"scheduler": {"version": "22.05"}},
    "scheduler.settings.PriorityType": {"scheduler": {"settings": {"PriorityType": "basic"}}},
    "queues.q.instance_types.0": {"queues": {"q": {"instance_types": ["m6i"]}}},
    "queues.q.max_nodes": {"queues": {"q": {"instance_types": ["a.b", "a.c"], "max_nodes": 1}}},
    "queues.q.capacity.type": {"queues": {"q": {"capacity": {"type": "flex_start"}}}},
    "queues.q.capacity.reservation": {"queues": {"q": {"capacity": {"type": "capacity_block"}}}},
    "queues.q.interconnect": {
        "queues": {"q": {"interconnect": "rdma"}},
        "network": {"internet": "public"},
    },
    "queues.q.scale_in": {"queues": {"q": {"scale_in": False}}},
    "queues.q.scratch": {"queues": {"q": {"scratch": "/opt"}}},
    "queues.q-queue": {"queues": {"q": {}, "q-queue": {}}},
    "storage.s.mounts.0.path": mounting(path="/opt/aws"),
    "storage.s.mounts.0.read_only": mounting(path="/opt", read_only=True),
    "login.public_address": {"login": {"public_address": True}, "network": {"internet": "none"}},
}


@pytest.mark.parametrize("path", REFUSED)
def test_what_slurm_or_pcs_cannot_do_is_an_error_at_its_field(path):
    assert [error.path for error in check_spec(slurm(REFUSED[path]))] == [f"spec.{path}"]


def test_a_misspelled_setting_gets_the_right_name():
    (error,) = check_spec(slurm({"scheduler": {"settings": {"jobrequeue": "0"}}}))
    assert error.message.endswith("Did you mean JobRequeue?")


def test_shares_become_whole_weights_in_the_same_ratios():
    policies = {"shares": {"Bio": 0.5, "phys": 1.25}, "default_share": "Bio"}, {"shares": {"c": 2}}
    spec = slurm(sharing(*policies, users={"user1": {}, "user2": {"share": "c"}}, **HOME))
    assert check_spec(spec) == []
    assert aws_pcs_shares.accounts(spec) == {"bio": 2, "c": 8, "phys": 5}
    assert [shares[0] for shares in aws_pcs_shares.members(spec).values()] == ["bio", "c"]


def test_every_queue_gets_a_partition_name_that_pcs_takes():
    names = [rules.partition_name(q) for q in ("a", "default", "cpu", "x" * 62, "x" * 63)]
    assert names[:3] == ["a-queue", "default-queue", "cpu"]
    assert (len(set(names)), max(map(len, names))) == (5, 25)
