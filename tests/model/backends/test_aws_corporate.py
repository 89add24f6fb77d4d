import pytest

from hpcplane.model.checks import check_spec
from hpcplane.model.errors import RefusedError
from hpcplane.model.explain import validate
from hpcplane.model.spec import Spec
from tests.providers.aws.nodes.test_early import CERTIFICATE

PROXY = "http://proxy.example.com:3128"
SERVICE = "com.amazonaws.vpce.us-east-1.vpce-svc-0123456789abcdef0"
PROFILE = {"instance_profile": "arn:aws:iam::123456789012:instance-profile/hpc/nodes"}
POLICY = "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"
S3 = {"s3": [{"prefix": "s3://data/"}]}
SLURM = {"type": "slurm"}
SCRIPT = [{"url": "https://example.com/a.sh"}]


def paths(spec):
    try:
        errors = check_spec(validate(Spec, spec, "spec"))
    except RefusedError as refusal:
        errors = refusal.error.all()
    return [error.path.removeprefix("spec.") for error in errors]


@pytest.mark.parametrize(
    ("network", "field"),
    [
        ({"proxy": "proxy.example.com:3128"}, "proxy"),
        ({"proxy": "http://proxy.example.com:99999"}, "proxy"),
        ({"proxy": "http://$(id):3128"}, "proxy"),
        ({"proxy": PROXY, "no_proxy": ["*.example.com"]}, "no_proxy.0"),
        ({"proxy": PROXY, "no_proxy": ["a b=c"]}, "no_proxy.0"),
        ({"proxy": PROXY, "no_proxy": ["10.0.0.1/8"]}, "no_proxy.0"),
        ({"no_proxy": ["example.com"]}, "no_proxy"),
        ({"proxy": PROXY, "proxy_service": SERVICE}, "proxy_service"),
        ({"ca_bundle": "./ca.pem"}, "ca_bundle"),
        ({"ca_bundle": CERTIFICATE.replace("MII", "AAA")}, "ca_bundle"),
        ({"ca_bundle": CERTIFICATE + CERTIFICATE[:100]}, "ca_bundle"),
        ({"ca_bundle": f"{CERTIFICATE}-----BEGIN PRIVATE KEY-----"}, "ca_bundle"),
    ],
)
def test_a_bad_network_field_is_named(network, field):
    assert paths({"network": network}) == [f"network.{field}"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"kms_key": "my-key"}, ["kms_key"]),
        ({"kms_key": f"arn:aws:kms:us-east-1:123456789012:key/mrk-{'0' * 32}"}, []),
        ({"kms_key": "arn:aws:kms:us-east-1:123456789012:alias/hpc"}, []),
        ({"iam": {"instance_profile": "nodes"}}, ["iam.instance_profile"]),
        ({"iam": {"policies": ["Admin", POLICY, POLICY]}}, ["iam.policies.0", "iam.policies.2"]),
        ({"iam": PROFILE | {"policies": [POLICY]}}, ["iam.policies"]),
        ({"iam": PROFILE, "access": S3}, []),
        ({"iam": PROFILE, "access": S3, "scheduler": SLURM}, ["access.s3"]),
        ({"network": {"internet": "none"}, "pre_install": SCRIPT}, ["pre_install.0.url"]),
        ({"network": {"internet": "none", "proxy": PROXY}, "pre_install": SCRIPT}, []),
        ({"network": {"proxy": PROXY, "no_proxy": [".corp", "10.0.0.0/8", "10.1.2.3"]}}, []),
    ],
)
def test_keys_roles_and_scripts(spec, expected):
    assert paths(spec) == expected


def test_other_providers_refuse_what_they_cannot_honour():
    spec = {"provider": "google", "kms_key": "alias/a", "network": {"proxy": PROXY}}
    assert {"kms_key", "network.proxy"} <= {*paths(spec | {"region": "us-central1"})}
