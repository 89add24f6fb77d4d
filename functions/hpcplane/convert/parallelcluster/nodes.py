"""What ParallelCluster's head node, login nodes and queues each say of their machines."""

from dataclasses import replace

from hpcplane.convert.draft import Draft, IfAllowed, distinct, named_value
from hpcplane.convert.placeholders import is_shell_text, placeholders_in
from hpcplane.convert.source import Carried, Field
from hpcplane.model.backends.aws.nodes import S3_PREFIX

_SSH_PORT = 22
_DISKS = ("gp2", "gp3", "io1", "io2")
_MOST_SCRIPTS = 10
_IMAGE_GIB = 75  # [unconfirmed]


def login(section: Field) -> Draft:
    address, allowed = section["Networking.ElasticIp"], section["Ssh.AllowedIps"]
    if address.is_true:
        address.note("The login node has a public address, but a new one when it is replaced.")
    ssh = {"port": _SSH_PORT, "source_cidrs": [allowed.carry()]}
    return {
        "count": IfAllowed(section["Count"].number()),
        "instance_type": section["InstanceType"].carry(),
        "root_disk": root_disk(section["LocalStorage.RootVolume"]),
        "public_address": None if address.word.startswith("eipalloc-") else address.flag(),
        "services": IfAllowed([ssh]) if allowed.word else None,
    }


def root_disk(volume: Field) -> IfAllowed:
    size = volume["Size"]
    too_small = size.integer is not None and size.integer < _IMAGE_GIB
    if too_small:
        size.leave("AWS's image for PCS is larger than this, so the disk has the image's size.")
    return IfAllowed(
        {
            "type": IfAllowed(volume["VolumeType"].choice({name: name for name in _DISKS})),
            "size_gib": None if too_small else size.number(),
            "iops": IfAllowed(volume["Iops"].number()),
            "throughput_mibps": IfAllowed(volume["Throughput"].number()),
        }
    )


def scripts(section: Field, roles: list[str] | None = None) -> Draft:
    return {
        "pre_install": _scripts(section["CustomActions.OnNodeStart"], roles),
        "post_install": _scripts(section["CustomActions.OnNodeConfigured"], roles),
    }


def _scripts(actions: Field, roles: list[str] | None) -> list[IfAllowed]:
    found: list[IfAllowed] = []
    for action in actions["Sequence"] or actions:
        url = action["Script"]
        if not url.word or len(found) == _MOST_SCRIPTS:
            action.leave(f"A node runs up to {_MOST_SCRIPTS} scripts, each by its address.")
        else:
            url.note("Check the script: nodes lack ParallelCluster's files, such as cfnconfig.")
            script = {"url": url.carry(), "arguments": _arguments(action), "roles": roles}
            found.append(IfAllowed(script))
    return found


def _arguments(action: Field) -> list[Carried]:
    given = [each for each in action["Args"] if each.text is not None]
    before = ["", *(each.word if each.word.startswith("-") else "" for each in given)]
    return [_argument(option, each) for option, each in zip(before, given, strict=False)]


def _argument(option: str, field: Field) -> Carried:
    script = is_shell_text(field.word)
    if script and placeholders_in(field.word):
        field.note("This is copied as it is. If it holds a placeholder, fill that in.")
    return replace(named_value(option, field), script=script)


def s3_access(sections: list[Field]) -> list[IfAllowed]:
    grants = []
    for section in dict.fromkeys(sections):
        for entry in section["Iam.S3Access"]:
            bucket, key = entry["BucketName"], entry["KeyName"]
            prefix = f"s3://{bucket.word}/{key.word.removesuffix('*')}"
            if bucket.word:
                if S3_PREFIX.fullmatch(prefix) and "*" not in prefix:
                    bucket.note("Every node of the cluster gets this access.")
                mode = entry["EnableWriteAccess"].flag("write", "read")
                path = Carried(prefix, (bucket, key) if key else (bucket,))
                grants.append(IfAllowed({"prefix": path, "mode": mode or "read"}))
    return distinct(grants)
