"""User data that mounts a node's storage before its scheduler's agent may start.

Users' text goes into a table that a fixed script reads, and never into the script. Any change
to the output, `mount.sh` included, replaces the nodes of every cluster that has a mount.
"""

import json
import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from hpcplane.model.spec import Mount

USER_DATA_BYTES = 16 * 1024
SCRIPT = "/usr/local/sbin/hpcplane-mount"
TABLE = "/etc/hpcplane/mounts.tsv"

# What the EFS guide recommends. The kernel lets a later option override an earlier one.
_NFS_OPTIONS = "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport"
_BOUNDARY = "==HPCPLANE=="


def mount_rows(mounts: Sequence[tuple[str, Mount]], file_systems: Mapping[str, Any]) -> list[Any]:
    """File system, folder, path and options of each mount. A file system may be a reference."""
    return [
        [file_systems[storage], mount.remote_path, mount.path, _options(mount)]
        for storage, mount in mounts
    ]


def user_data(agent: str, efs_domain: str, rows: Sequence[Sequence[str]]) -> str:
    """A MIME archive for cloud-init. `agent` is the systemd service that takes jobs."""
    # The model lets no tab or line break into these fields.
    table = "".join("\t".join([f"{id_}.{efs_domain}", *rest]) + "\n" for id_, *rest in rows)
    # A command of the agent's own unit runs on every boot, and its failure stops the start.
    gate = f"[Service]\nExecStartPre={SCRIPT} {TABLE}\nTimeoutStartSec=infinity\n"
    script = files(__package__).joinpath("mount.sh").read_text(encoding="ascii")
    config = {
        # The scheduler adds parts of its own to the archive.
        "merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
        "write_files": [
            {"path": f"/etc/systemd/system/{agent}.service.d/hpcplane.conf", "content": gate},
            {"path": TABLE, "content": table},
            {"path": SCRIPT, "permissions": "0755", "content": script},
        ],
        "runcmd": [["systemctl", "daemon-reload"], [SCRIPT, TABLE]],
    }
    return (
        f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{_BOUNDARY}"\n\n'
        f'--{_BOUNDARY}\nContent-Type: text/cloud-config; charset="us-ascii"\n\n'
        f"#cloud-config\n{_ascii_yaml(config)}\n\n--{_BOUNDARY}--\n"
    )


def _options(mount: Mount) -> str:
    return ",".join(filter(None, [_NFS_OPTIONS, mount.options, "ro" if mount.read_only else ""]))


def _ascii_yaml(value: object) -> str:
    """JSON is YAML, but for its surrogate pairs, which YAML would not join."""
    text = json.dumps(value, indent=1, ensure_ascii=False)
    return re.sub(r"[^\x00-\x7f]", lambda found: f"\\U{ord(found[0]):08x}", text)
