"""A cluster in the strict cloud, whose nodes boot from its launch templates."""

import base64
import email
import io
import re
import subprocess
import zipfile
from email.mime.text import MIMEText

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.boot.guest import Guest
from tests.support.plane import Plane

PROXY = "http://proxy.example.com:3128"
WEB = "https://www.example.com"
LOG = "/var/log/hpcplane-boot.log"
SLURM = "/opt/aws/pcs/scheduler/slurm-24.11/bin"
SECRET = "pa$$ word#1"

# What each scheduler adds to the archive. PCS starts slurmd from runcmd, after the user's commands.
_PCS = """#cloud-config
merge_how: list(append)+dict(no_replace,recurse_list)+str()
runcmd: [/opt/aws/pcs/bin/pcs_bootstrap_finalize.sh]
"""
_BATCH = "#!/bin/bash\necho ECS_CLUSTER=lab >>/etc/ecs/ecs.config\n"
_ADDED = {"pcs": (_PCS, "cloud-config"), "batch": (_BATCH, "x-shellscript")}
_IMAGE_USERS = {"pcs": "ubuntu", "batch": "ec2-user"}
_WEB = {
    "web/record.sh": '#!/bin/sh\necho "$*" >>/rig/ran\n',
    "web/quiet.sh": "#!/bin/sh\n",
    "web/fail.sh": "#!/bin/sh\necho The licence server refuses us.\nexit 7\n",
    "web/hang.sh": "#!/bin/sh\necho Compiling.\nexec sleep infinity\n",
}
_NAMES = ("www.example.com", "ldap.example.com", "awscli.amazonaws.com")


class Lab(Plane):
    def __init__(self, folder):
        super().__init__(page_size=None)
        self.folder, key = folder, Ed25519PrivateKey.generate()
        self.public_key = (
            key.public_key()
            .public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
            .decode()
        )
        private = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.OpenSSH,
            serialization.NoEncryption(),
        )
        self.files = {"key": private, "key.pub": self.public_key, "secret": SECRET}
        self.files |= _certificate(folder) | _WEB
        self.files["web/awscli-exe-linux-x86_64.zip"] = _cli_installer()
        self.network = {"proxy": PROXY, "ca_bundle": self.files["certificate.pem"]}

    def boot(self, address, scheduler, *parts, disks=()):
        """Power on a node of the launch template at this address."""
        answer = self.aws("ec2").describe_launch_template_versions(
            LaunchTemplateId=self.ids("lab")[address]
        )
        text = answer["LaunchTemplateVersions"][0]["LaunchTemplateData"]["UserData"]
        archive = email.message_from_bytes(base64.b64decode(text))
        archive.attach(MIMEText(*_ADDED[scheduler]))
        made = (each.id for each in self.cloud.inventory() if re.fullmatch(r"fs-\w+", each.id))
        files = {
            "user-data": archive.as_string(),
            "parts": " ".join([scheduler, *parts]),
            "image-user": _IMAGE_USERS[scheduler],
            "file-systems": " ".join(f"{id_}.efs.us-east-1.amazonaws.com" for id_ in made),
        }
        return Guest(self.folder, self.files | files, disks)


def script(name, *arguments):
    return {"url": f"{WEB}/{name}.sh", "arguments": list(arguments)}


def _certificate(folder):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in _NAMES)
    files = ["-out", "certificate.pem", "-keyout", "certificate.key"]
    subprocess.run(
        [*command.split(), "-addext", names, *files], cwd=folder, check=True, capture_output=True
    )
    return {name: (folder / name).read_text() for name in files[1::2]}


def _cli_installer():
    packed, entry = io.BytesIO(), zipfile.ZipInfo("aws/install")
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(entry, '#!/bin/sh\ninstall -D /rig/aws "$4/aws"\n')
    return packed.getvalue()
