"""A PCS login node with users and a directory, reached by ssh."""

import pytest

from tests.boot.lab import LOG, PROXY, SECRET, SLURM, WEB, script

DIRECTORY = {
    "servers": ["ldaps://ldap.example.com"],
    "base_dn": "dc=example",
    "bind_dn": "cn=reader,dc=example",
    "password_secret": "hpcplane/directory/reader",
}
SSH = "ssh -i /rig/key -o BatchMode=yes -o StrictHostKeyChecking=accept-new"
# The stand-in inside the guest.
METADATA = "169.254.169.254/latest"
CURL = "curl -sSm 20 -H X-aws-ec2-metadata-token:dummy"
SDK = (
    'python3 -c "from botocore.session import Session; '
    'print(Session().get_credentials().access_key)"'
)
# An emulated processor can miss the SDK's limit of one second.
SDK = f"AWS_METADATA_SERVICE_TIMEOUT=20 {SDK}"
LICENCE = "licence-5be1"


@pytest.fixture(scope="module")
def node(lab):
    # Enough for the table of users to be compressed.
    keys = [f"{lab.public_key} {number} {'é' * 150}" for number in range(10)]
    spec = {
        "scheduler": {"type": "slurm"},
        "network": lab.network,
        "storage": {"home": {"mounts": [{"path": "/home"}]}},
        "users": {"alice": {"ssh_keys": keys}, "bob": {}},
        "directory": DIRECTORY,
        "access": {"s3": [{"prefix": "s3://results/"}]},
        "post_install": [
            script("record", "login") | {"roles": ["login"]},
            script("record", "compute") | {"roles": ["compute"]},
            script("quiet", LICENCE),
        ],
        "queues": {"cpu": {"instance_types": ["c5.large"], "max_nodes": 1}},
    }
    lab.aws("secretsmanager").create_secret(Name=DIRECTORY["password_secret"], SecretString=SECRET)
    lab.apply("lab", spec)
    with lab.boot("cluster.login_template", "pcs", "directory") as guest:
        guest.wait_for_power()
        guest.serve_files()
        guest.wait_for_boot()
        assert guest.is_active("slurmd"), guest.console + guest.run(f"cat {LOG}")
        yield guest


def ssh(node, user, command):
    return node.run(f"{SSH} {user}@10.0.0.10 '{command}'")


def test_a_user_logs_in_with_a_key_of_the_spec(node):
    assert ssh(node, "alice", "pwd; stat -fc %T .; stat -c %a .").split() == [
        "/home/alice",
        "nfs",
        "700",
    ]


def test_the_key_admits_nobody_else(node):
    assert "Permission denied (publickey" in node.attempt(f"{SSH} bob@10.0.0.10 true")[2]


def test_a_directory_user_logs_in_beside_instance_connect_and_gets_a_home(node):
    assert node.run("id -u carol") == "70001"
    assert ssh(node, "carol", "pwd").split("\n")[-1] == "/home/carol"
    assert node.run("stat -c %u /srv/efs/carol") == "70001"


def test_instance_connect_still_admits_the_images_user(node):
    assert ssh(node, "ubuntu", "whoami") == "ubuntu"


def test_the_directorys_password_is_only_in_a_file_of_roots(node):
    holders = f"grep -rlF '{SECRET}' /etc /var/log /var/lib/cloud | xargs stat -c '%n %U %a'"
    assert node.run(holders) in [f"/etc/sssd/sssd.conf root {mode}" for mode in (600, 640)]
    assert SECRET not in node.console


def test_a_session_has_the_proxy_and_trusts_the_certificate(node):
    said = ssh(node, "alice", f"printenv https_proxy; curl -fsS {WEB}/record.sh").split("\n")
    assert said[:2] == [PROXY, "#!/bin/sh"]


def test_a_new_root_at_home_stays_closed(node):
    assert node.run("stat -c '%U %a' /home") == "root 755"


def test_only_the_login_nodes_script_ran(node):
    assert node.run("cat /rig/ran") == "login"


@pytest.mark.parametrize("user", ["alice", "carol"])
def test_a_user_gets_the_jobs_session_and_harmless_metadata_but_no_user_data(node, user):
    reads = f"{CURL} {METADATA}/user-data {METADATA}/meta-data/instance-type"
    assert ssh(node, user, f"{SDK}; {reads}").split("\n") == [
        "of-jobs",
        "Only root may read this.",
        "c5.large",
    ]


def test_root_and_slurm_keep_the_nodes_role(node):
    assert node.run(f"{SDK}; runuser -u slurm -- env {SDK}").split() == ["of-the-node"] * 2


def test_the_session_is_one_of_the_nodes_role(node):
    assumed = node.run("cat /rig/assumed")
    assert ":role/hpcplane/aws-pcs/node\n--role-session-name=jobs-i-0123456789abcdef0" in assumed


def test_a_user_finds_no_copy_of_the_user_data_on_disk(node):
    # The user data holds the steps compressed.
    places = "/etc/hpcplane /var/l*/cloud* /var/log /run/cloud-init"
    search = f"grep -rlsF -D skip -e {LICENCE} -e gz+b64 {places}"
    found = node.run(f"{search} || true")
    assert ("user-data.txt" in found, "steps.tsv" in found) == (True, True)
    assert ssh(node, "alice", f"{search} || true") == ""


def test_a_container_with_its_own_network_is_a_user_and_cannot_call_the_port_itself(node):
    node.run("""
        ip netns add box; ip link add box up type veth peer eth0 netns box
        ip address add 172.17.0.1/24 dev box; ip -n box address add 172.17.0.2/24 dev eth0
        ip -n box link set eth0 up; ip -n box route add default via 172.17.0.1""")
    assert node.run(f"ip netns exec box env {SDK}") == "of-jobs"
    # curl's codes for a connection that was closed with no answer.
    direct = f"ip netns exec box {CURL} 172.17.0.1:911/latest/meta-data/instance-type"
    assert node.attempt(direct)[0] in (52, 56)


def test_while_the_answering_service_is_down_a_user_gets_nothing(node):
    node.run("systemctl stop hpcplane-metadata")
    assert node.attempt(f"runuser -u alice -- {CURL} {METADATA}/user-data")[:2] == [7, ""]


def test_after_a_reboot_users_are_kept_out_before_the_boot_steps_run(node):
    node.reboot()
    node.wait_for("test ! -e /run/nologin && systemctl is-active hpcplane-metadata")
    assert not node.is_active("slurmd")  # It waits for /home.
    node.wait_for(f"runuser -u alice -- {CURL} {METADATA}/user-data >/rig/read")
    assert node.run("cat /rig/read") == "Only root may read this."


def test_after_a_reboot_both_kinds_of_user_log_in_and_run_jobs(node):
    node.serve_files()
    node.wait_for_boot()
    for user in ("alice", "carol"):
        ssh(node, user, f"{SLURM}/sbatch --wait -o result --wrap whoami")
        assert node.run(f"cat /srv/efs/{user}/result") == user


def test_a_job_gets_the_jobs_session(node):
    node.run(f"echo '#!/bin/sh\n{SDK}' >/tmp/job")
    ssh(node, "alice", f"{SLURM}/sbatch --wait -o result /tmp/job")
    assert node.run("cat /srv/efs/alice/result") == "of-jobs"


def test_a_node_that_gets_no_session_takes_no_job_and_says_why(node):
    node.run("touch /rig/no-sts; systemctl restart hpcplane-metadata; bash /rig/hurry.sh")
    assert node.attempt("systemctl restart slurmd")[0] != 0
    assert "Jobs have no AWS credentials: AccessDenied, says STS." in node.console
    assert "node's role failed with status 1, so this node takes no jobs" in node.console
