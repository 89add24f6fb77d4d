"""The proxy, the certificates and pre_install, in a real bash."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.providers.aws.nodes.machine import Machine
from tests.providers.aws.nodes.test_boot import AWKWARD, RECORDER, URL, efs, received, tool

EXAMPLE = Path(__file__).parents[4] / "events/organisation/closed-slurm.yaml"
CERTIFICATE = yaml.safe_load(EXAMPLE.read_text())["spec"]["network"]["ca_bundle"]
PROXY = "http://proxy.example.com:3128"
ENVIRONMENT = {"https_proxy": PROXY, "HTTPS_PROXY": PROXY, "NO_PROXY": "localhost,10.0.0.0/16"}
PAIRS = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
UNIT = "etc/systemd/system/hpcplane-pre-install.service"
# The command that renews the trust store, the folder that it reads and the file that it writes.
SYSTEMS = {
    "update-ca-trust": ("etc/pki/ca-trust/source/anchors", "etc/pki/tls/certs/ca-bundle.crt"),
    "update-ca-certificates": (
        "usr/local/share/ca-certificates",
        "etc/ssl/certs/ca-certificates.crt",
    ),
}


def machine(root, running="", **fields):
    node = Machine(root, **fields)
    node.fake("systemctl", f'[[ $2 != is-active || $3 == "{running}" ]]')
    return node


def lines(node, path):
    return (node.root / path).read_text().splitlines()


def test_every_agent_login_and_step_gets_the_proxy_and_a_reboot_repeats_nothing(tmp_path):
    node = machine(
        tmp_path, "docker.service", environment=ENVIRONMENT, applications=[{"name": "git"}]
    )
    node.write("etc/ecs/ecs.config", "ECS_CLUSTER=theirs\n")
    node.fake("dnf", 'echo "dnf through $https_proxy"')
    assert node.run_early()
    assert [call for call in node.calls("systemctl") if "is-active" not in call] == [
        ["set-environment", *PAIRS],
        ["daemon-reload"],
        ["--no-block", "restart", "docker.service"],
    ]
    assert node.run_early()
    assert lines(node, "etc/environment") == PAIRS
    assert lines(node, "etc/ecs/ecs.config") == ["ECS_CLUSTER=theirs", *PAIRS[1:]]
    manager = lines(node, "etc/systemd/system.conf.d/hpcplane.conf")
    assert manager == ["[Manager]", f"DefaultEnvironment={' '.join(PAIRS)}"]
    login = f'. etc/profile.d/hpcplane.sh && [[ $(printenv https_proxy) == "{PROXY}" ]]'
    assert node.run(["bash", "-c", login])
    assert node.agent_starts()
    assert f"dnf through {PROXY}" in node.log


@pytest.mark.parametrize("update", SYSTEMS)
def test_only_the_certificates_join_the_systems_own(tmp_path, update):
    anchors, store = SYSTEMS[update]
    bundle = f"$(touch pwned)\nEND\n{CERTIFICATE}".replace("\n", "\r\n")
    node = machine(tmp_path, network={"ca_bundle": bundle})
    node.write(store, "usual\n")
    (tmp_path / anchors).mkdir(parents=True)
    node.fake(update, f'cat "$ROOT/{anchors}"/*.crt >>"$ROOT/{store}"')
    assert node.run_early()
    assert (
        tmp_path / "etc/hpcplane/ca/bundle.pem"
    ).read_bytes().decode() == f"usual\n{CERTIFICATE}"
    assert not list(tmp_path.rglob("pwned"))


def test_a_node_whose_certificates_could_not_be_installed_takes_no_jobs(tmp_path):
    trust = {"SSL_CERT_FILE": "/etc/hpcplane/ca/bundle.pem"}
    node = machine(tmp_path, network={"ca_bundle": CERTIFICATE}, environment=trust)
    assert not node.run_early()
    assert not node.agent_starts()
    assert "Setting the proxy and certificates failed" in node.said


def test_pre_install_runs_once_before_docker_ssm_and_the_mounts(tmp_path):
    node = machine(
        tmp_path,
        queue={"pre_install": [{"url": URL, "arguments": ["queue"]}]},
        pre_install=[
            {"url": URL, "arguments": [AWKWARD]},
            {"url": URL, "arguments": ["login"], "roles": ["login"]},
        ],
        post_install=[{"url": URL, "arguments": ["post"]}],
        storage=efs({"path": f"{tmp_path}/home"}),
        environment=ENVIRONMENT,
    )
    node.write("download", RECORDER)
    assert node.run_early()
    assert ["--no-block", "start", Path(UNIT).name] in node.calls("systemctl")
    (before,) = [line for line in lines(node, UNIT) if line.startswith("Before=")]
    assert {"docker.service", "amazon-ssm-agent.service"} <= {*before.split()}
    assert node.run_unit((tmp_path / UNIT).read_text(), "ExecStart")
    assert (received(node), node.calls("mount")) == ([AWKWARD, "queue"], [])
    assert node.agent_starts()
    assert received(node) == [AWKWARD, "queue", "post"]
    assert not list(tmp_path.rglob("pwned"))


def test_a_failed_pre_install_keeps_the_scheduler_from_starting(tmp_path):
    node = machine(tmp_path, pre_install=[{"url": URL}])
    node.write("download", "#!/bin/bash\nexit 3\n")
    assert node.run_early()
    assert not node.run_unit((tmp_path / UNIT).read_text(), "ExecStart")
    assert not node.agent_starts()
    assert "Pre-install script 1" in node.said


def test_systemd_accepts_the_unit(tmp_path):
    node = machine(tmp_path, pre_install=[{"url": URL}])
    assert node.run_early()
    node.write(UNIT, (tmp_path / UNIT).read_text().replace("Start=", f"Start={tmp_path}"))
    verify = [tool("systemd-analyze"), "verify", "--man=no", tmp_path / UNIT]
    done = subprocess.run(verify, capture_output=True, text=True)
    assert (done.returncode, "hpcplane" in done.stderr) == (0, False), done.stderr
