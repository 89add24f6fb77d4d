"""Specs whose nodes could not boot, or would boot wrong, are refused."""

import pytest

from hpcplane.model import edits
from hpcplane.model.checks import check_spec
from hpcplane.model.errors import RefusedError
from hpcplane.model.spec import Spec

SLURM = {"scheduler": {"type": "slurm"}}
MOUNT = "storage.s.mounts.0"
BREAKING = [
    *("/usr/local", "/usr/local/sbin", "/usr/local/bin", "/usr/share", "/lib/modules/x"),
    *("/etc/ssh", "/etc/hpcplane/ca", "/var/log", "/var/lib/cloud/instance", "/var/spool"),
    *("/var/lib/docker", "/var/lib/docker/volumes", "/dev/shm", "/proc/x", "/var/run/systemd"),
]
HARMLESS = ["/usr/local/apps", "/usr/share/modules", "/var/log/jobs", "/devices", "/srv", "/mnt"]


def refused(fields):
    return [each.path.removeprefix("spec.") for each in check_spec(Spec.model_validate(fields))]


def mounted(path="/a", storage=None, **fields):
    return {"storage": {"s": {"mounts": [{"path": path, **fields}], **(storage or {})}}}


def three_ways(path):
    queues = {"a": {"scratch": path}, "b": {"data_disks": [{"size_gib": 1, "path": path}]}}
    return refused(mounted(path)) + refused({"queues": queues})


@pytest.mark.parametrize("path", BREAKING)
def test_nothing_may_cover_what_a_node_needs(path):
    assert three_ways(path) == [f"{MOUNT}.path", "queues.a.scratch", "queues.b.data_disks.0.path"]


@pytest.mark.parametrize("path", HARMLESS)
def test_its_neighbours_are_free(path):
    assert three_ways(path) == []


def test_only_a_nodes_own_disk_may_be_its_tmp():
    assert three_ways("/tmp") == [f"{MOUNT}.path"]


@pytest.mark.parametrize("options", ["bg", "hard,bind", "tls", "accesspoint=a", "hard, intr"])
def test_options_that_leave_a_node_without_its_mount(options):
    assert refused(mounted(options=options, storage={"server": "nas"})) == [f"{MOUNT}.options"]


@pytest.mark.parametrize("options", ["vers=3", "nfsvers=4.2", "v3", "nconnect=8", "sec=krb5p"])
def test_options_that_only_efs_lacks(options):
    assert refused(mounted(options=options)) == [f"{MOUNT}.options"]
    assert refused(mounted(options=options, storage={"server": "nas"})) == []


def test_usual_options_pass():
    assert refused(mounted(options="vers=4,nfsvers=4.1,noatime,ro,_netdev,nofail")) == []


def test_folders_that_boot_programs_write_to_must_be_writable():
    assert refused(SLURM | mounted("/opt", options="ro")) == [f"{MOUNT}.options"]
    homes = SLURM | mounted("/home", options="ro")
    assert (refused(homes), refused(homes | {"users": {"ann": {}}})) == ([], [f"{MOUNT}.options"])
    assert refused(mounted("/opt", read_only=True)) == [f"{MOUNT}.path"]


def test_a_mount_point_cannot_be_made_in_a_new_read_only_file_system():
    queues = {"queues": {"a": {"scratch": "/a/scratch"}, "b": {}}}
    assert refused(mounted(read_only=True) | queues) == [f"{MOUNT}.read_only"]
    assert refused(mounted(read_only=True, queues=["b"]) | queues) == []
    assert refused(mounted(read_only=True, storage={"existing_id": "fs-0123abcd"}) | queues) == []


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        (mounted(storage={"server": "172.17.0.9"}), "storage.s.server"),
        (mounted(storage={"server": "127.0.0.1"}), "storage.s.server"),
        (mounted(storage={"server": "169.254.1.1"}), "storage.s.server"),
        ({"network": {"proxy": "http://172.17.3.1:3128"}}, "network.proxy"),
        ({"pre_install": [{"url": "https://172.17.3.1/a"}]}, "pre_install.0.url"),
        (
            SLURM | {"login": {"services": [{"port": 22, "source_cidrs": ["172.17.8.0/24"]}]}},
            "login.services.0.source_cidrs.0",
        ),
    ],
)
def test_addresses_that_never_leave_a_node(fields, path):
    assert refused(fields) == [path]


@pytest.mark.parametrize(
    ("fields", "reach_it"),
    [
        ({"network": {"cidr": "172.17.0.0/20"}}, {"login", "q"}),
        ({"network": {"proxy": "http://172.17.3.1:3128"}}, {"login", "q"}),
        (mounted(storage={"server": "172.17.0.9"}, roles=["compute"]), {"q"}),
        ({"pre_install": [{"url": "https://172.17.3.1/a", "roles": ["login"]}]}, {"login"}),
        ({"login": {"services": [{"port": 22, "source_cidrs": ["172.17.8.0/24"]}]}}, {"login"}),
    ],
)
def test_dockers_range_is_refused_only_for_nodes_that_surely_have_docker(fields, reach_it):
    for default in ("login", "q", None):
        own = {n: {} if n == default else {"image": "ami-0123abcd"} for n in ("login", "q")}
        machines = {"login": fields.get("login", {}) | own["login"], "queues": {"q": own["q"]}}
        assert bool(refused(SLURM | fields | machines)) == (default in reach_it)


@pytest.mark.parametrize("name", ["messagebus", "statd", "_apt", "systemd-network", "pcs-admin"])
def test_names_of_the_images_accounts(name):
    assert refused(SLURM | mounted("/home") | {"users": {name: {}}}) == [f"users.{name}"]


def test_a_closed_network_reaches_no_host_of_aws_but_s3():
    def script(host):
        return {"network": {"internet": "none"}, "post_install": [{"url": f"https://{host}/a"}]}

    assert refused(script("bucket.s3.us-east-1.amazonaws.com")) == []
    assert refused(script("a.execute-api.us-east-1.amazonaws.com")) == ["post_install.0.url"]


@pytest.mark.parametrize(
    "needs",
    [
        {"applications": [{"name": "git"}]},
        {"directory": {"servers": ["ldaps://a"], "base_dn": "dc=a"}},
    ],
)
def test_pcss_default_image_can_install_nothing_in_a_closed_network(needs):
    spec = SLURM | mounted("/home") | needs | {"network": {"internet": "none"}}
    assert refused(spec) == list(needs)
    assert refused(spec | {"login": {"image": "ami-0123abcd"}}) == []
    assert refused(spec | {"pre_install": [{"url": "s3://bucket/mirror.sh"}]}) == []
    assert refused(spec | {"network": {"internet": "none", "proxy": "http://a:1"}}) == []


def test_a_stored_spec_that_breaks_a_newer_rule_can_still_change_elsewhere():
    def edited(fields):
        return edits.completed(Spec.model_validate(fields), stored, "us-east-1")

    stored = Spec.model_validate(mounted("/usr/local"))
    assert edited(mounted("/usr/local") | {"queues": {"new": {}}}).queues
    with pytest.raises(RefusedError, match="/var/log"):
        edited(mounted("/var/log"))


def test_a_new_value_with_an_old_error_is_refused():
    def fetching(host):
        script = {"url": f"https://{host}/a"}
        return Spec.model_validate({"network": {"internet": "none"}, "post_install": [script]})

    stored = fetching("a.amazonaws.com")
    assert edits.completed(stored, stored, "us-east-1")
    with pytest.raises(RefusedError, match="cannot reach"):
        edits.completed(fetching("example.com"), stored, "us-east-1")
