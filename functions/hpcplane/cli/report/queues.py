"""A cluster's queues, and how each is shared."""

from xml.etree.ElementTree import Element

from hpcplane.cli.report.html import Child, table, tag
from hpcplane.cli.views.show import count
from hpcplane.model.backends.alibaba.lingjun.rules import block_of_queue
from hpcplane.model.shares import shares_of
from hpcplane.model.spec import Queue, Spec

# As many as the style sheet has colours.
_NAMED_SHARES = 6


def queue_table(spec: Spec) -> Element:
    rows = (
        (
            tag("b", "", name),
            ", ".join(queue.instance_types) or tag("span", "quiet", "default"),
            size_of(queue),
            queue.capacity.type.replace("_", " ")
            + (", RDMA" if queue.interconnect == "rdma" else ""),
            _shares(name, queue),
        )
        for name, queue in spec.queues.items()
    )
    return table(("Queue", "Machine types", "Size", "Capacity", "Shares"), rows)


def size_of(queue: Queue) -> str:
    if named := block_of_queue(queue).nodes:
        return count(len(named), "node")
    if queue.max_nodes:
        least = f"{queue.min_nodes} to " if queue.min_nodes != queue.max_nodes else ""
        return least + count(queue.max_nodes, "node")
    least = count(queue.min_nodes, "node") if queue.min_nodes else ""
    if queue.max_vcpus:
        return f"{least or 0} to {queue.max_vcpus} vCPUs"
    return f"from {least}" if least else "default size"


def _shares(name: str, queue: Queue) -> Child:
    if not (policy := queue.fair_share):
        return tag("span", "quiet", "none")
    rows = sorted(shares_of("", name, policy).shares, key=lambda row: -row.entitlement)
    parts = [(f"s{at}", row.name, row.entitlement) for at, row in enumerate(rows[:_NAMED_SHARES])]
    if rest := rows[_NAMED_SHARES:]:
        parts.append(("rest", f"{len(rest)} more", sum(row.entitlement for row in rest)))
    bar = (tag("i", colour, style=f"flex:{100 * part:.2f}") for colour, _, part in parts)
    legend = [
        tag("span", "", tag("i", colour), f"{label} {round(100 * part, 1):g}%")
        for colour, label, part in parts
    ]
    if not parts:
        legend.append(tag("span", "", "equal for every name"))
    if policy.compute_reservation:
        legend.append(tag("span", "quiet", f"reservation {policy.compute_reservation}"))
    return tag("div", "", bool(parts) and tag("div", "shares", *bar), tag("div", "legend", *legend))
