"""Where sshd looks for users' keys. The boot tests log in through a real one."""

from tests.providers.aws.pcs.test_boot import Machine


def test_sshd_finds_the_keys_of_both_kinds_of_user_and_leaves_the_images_accounts(tmp_path):
    files = sorted(Machine(tmp_path)["/etc/ssh/sshd_config.d"].glob("*.conf"))
    assert [file.read_text().splitlines() for file in files] == [
        [
            # Outside a Match block, EC2 Instance Connect's command line would win.
            "Match User *,!ubuntu,!ec2-user,!rocky",
            "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys",
            "AuthorizedKeysCommandUser nobody",
        ],
        ["AuthorizedKeysFile .ssh/authorized_keys /etc/hpcplane/keys/%u"],
    ]
