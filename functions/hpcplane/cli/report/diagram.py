"""A cluster's picture: its scheduler feeds its queues, which mount its storage, in its network."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from hpcplane.cli.report.html import tag
from hpcplane.cli.report.queues import size_of
from hpcplane.engine.blueprint import entry_of
from hpcplane.model.spec import Mount, Spec, Storage
from hpcplane.model.status import Cluster, ResourceState

_WIDTH, _MARGIN, _TOP = 960, 20, 62
_BOX_WIDTH, _BOX_HEIGHT, _PITCH = 240, 46, 56
_LETTERS = 30
# More boxes than this in a column are folded into the last.
_MOST_BOXES = 6
# Worst first. A box says its condition in words, since colour alone does not reach everyone.
_CONDITIONS = {"failed": "bad", "drifted": "warn", "changing": "busy", "": "plain"}
_INTERNET = {"nat": "out through NAT", "public": "public addresses", "none": "no internet"}


@dataclass
class _Box:
    title: str
    detail: str
    condition: str = ""
    # The queues or storage entries that it stands for.
    names: tuple[str, ...] = ()
    x: float = 0
    y: float = 0


def diagram(cluster: Cluster, spec: Spec) -> Element:
    conditions = _conditions(cluster)
    version = spec.scheduler.version or ""
    front = [_Box(spec.scheduler_type, f"scheduler {version}", conditions.get("cluster", ""))]
    if spec.login or cluster.outputs.get("login"):
        machine = spec.login and spec.login.instance_type
        detail = f"{spec.login.count if spec.login else 1} x {machine or 'default type'}"
        front.append(_Box("login", detail, conditions.get("login", "")))
    queues = _folded(
        "queues",
        [
            _Box(name, size_of(queue), conditions.get(f"queues.{name}", ""), (name,))
            for name, queue in spec.queues.items()
        ],
    )
    entries = _storage(cluster, spec)
    storage = _folded(
        "file systems",
        [
            _Box(name, _storage_detail(entry), conditions.get(f"storage.{name}", ""), (name,))
            for name, entry in entries.items()
        ],
    )
    columns = {"Access": front, "Queues": queues, "Storage": storage}
    rows = max(map(len, columns.values()))
    height, labels = _TOP + rows * _PITCH + 10, []
    for place, (label, boxes) in enumerate(columns.items()):
        x = _MARGIN + place * (_WIDTH - 2 * _MARGIN - _BOX_WIDTH) / 2
        labels.append(tag("text", "label", label if boxes else f"No {label.lower()}", x=x, y=54))
        for row, box in enumerate(boxes):
            box.x, box.y = x, _TOP + (row + (rows - len(boxes)) / 2) * _PITCH
    links = [_link(front[0], queue) for queue in queues]
    links += [tag("path", "link", d=f"M{box.x + 30:g} {box.y:g}v-10") for box in front[1:]]
    links += [
        _link(queue, box)
        for queue in queues
        for box in storage
        if any(_mounts(entries[entry], name) for entry in box.names for name in queue.names)
    ]
    condition = conditions.get("network", "")
    caption = " · ".join(filter(None, ["Network", *_network(spec), condition]))
    frame = tag("rect", x=1, y=1, width=_WIDTH - 2, height=height - 2, rx=10)
    picture = tag(
        "svg",
        "diagram",
        tag("g", f"frame {_CONDITIONS[condition]}", frame),
        tag("text", "caption", _cut(caption, 130), x=_MARGIN, y=26),
        *labels,
        *links,
        *(_drawn(box) for boxes in columns.values() for box in boxes),
        viewBox=f"0 0 {_WIDTH} {height}",
        role="img",
        aria_label=f"Diagram of {cluster.name}",
    )
    return tag("div", "scrolls", picture)


def _conditions(cluster: Cluster) -> dict[str, str]:
    """The worst of each entry's resources."""
    findings = cluster.drift.findings if cluster.drift else []
    unready = [r for r in cluster.resources if r.state != ResourceState.READY]
    return {
        **{_box_of(r.address): "changing" for r in unready},
        **{_box_of(f.address): "drifted" for f in findings if f.kind != "unknown"},
        **{_box_of(r.address): "failed" for r in unready if r.state == ResourceState.FAILED},
    }


def _box_of(address: str) -> str:
    return "login" if address.startswith("cluster.login") else entry_of(address)


def _folded(plural: str, boxes: list[_Box]) -> list[_Box]:
    if len(boxes) <= _MOST_BOXES:
        return boxes
    boxes = sorted(boxes, key=lambda box: list(_CONDITIONS).index(box.condition))
    rest = boxes[_MOST_BOXES - 1 :]
    names = tuple(box.title for box in rest)
    others = _Box(f"{len(rest)} more {plural}", ", ".join(names), rest[0].condition, names)
    return [*boxes[: _MOST_BOXES - 1], others]


def _storage(cluster: Cluster, spec: Spec) -> dict[str, Storage]:
    """With what the back end made because the spec had no home, and what is being removed."""
    made = {
        name: Storage(mounts=[Mount(path=path) for path in told.get("mounts", ())])
        for name, told in cluster.outputs.get("storage", {}).items()
        if name not in spec.storage
    }
    return spec.storage | made


def _storage_detail(storage: Storage) -> str:
    size = f" {storage.size_gib} GiB" if storage.size_gib else ""
    paths = ", ".join(mount.path for mount in storage.mounts) or "not mounted"
    return f"{storage.type}{size} · {paths}"


def _mounts(storage: Storage, queue: str) -> bool:
    return any(
        (mount.queues is None or queue in mount.queues)
        and (mount.roles is None or "compute" in mount.roles)
        for mount in storage.mounts
    )


def _network(spec: Spec) -> list[str]:
    network = spec.network
    if network.from_cluster:
        return [f"shared with {network.from_cluster}"]
    if network.existing:
        return [f"existing {network.existing.vpc_id}"]
    return [network.cidr, ", ".join(network.zones), _INTERNET[network.internet]]


def _link(left: _Box, right: _Box) -> Element:
    start, middle = left.x + _BOX_WIDTH, (left.x + _BOX_WIDTH + right.x) / 2
    a, b = left.y + _BOX_HEIGHT / 2, right.y + _BOX_HEIGHT / 2
    curve = f"M{start:g} {a:g}C{middle:g} {a:g} {middle:g} {b:g} {right.x:g} {b:g}"
    return tag("path", "link", d=curve)


def _drawn(box: _Box) -> Element:
    room = _LETTERS - 3 - len(box.condition)
    return tag(
        "g",
        f"box {_CONDITIONS[box.condition]}",
        tag("title", "", f"{box.title}: {box.detail}"),
        tag("rect", width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=6),
        tag("text", "title", _cut(box.title, room), x=12, y=19),
        tag("text", "detail", _cut(box.detail, _LETTERS), x=12, y=36),
        bool(box.condition) and tag("text", "condition", box.condition, x=_BOX_WIDTH - 10, y=19),
        transform=f"translate({box.x:g} {box.y:g})",
    )


def _cut(text: str, letters: int) -> str:
    return text if len(text) <= letters else f"{text[: letters - 1]}…"
