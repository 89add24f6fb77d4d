"""The whole page: totals, then a line for each cluster that opens to show it."""

import base64
import hashlib
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from hpcplane import __version__
from hpcplane.cli.report.diagram import diagram
from hpcplane.cli.report.html import Child, badge, table, tag
from hpcplane.cli.report.queues import queue_table
from hpcplane.cli.report.timelines import operation_panel
from hpcplane.cli.views import output, show, show_drift
from hpcplane.client.fleet import ClusterHistory, Fleet
from hpcplane.model.later_fields import read_known
from hpcplane.model.spec import Spec
from hpcplane.model.status import Cluster, ClusterState, OperationState, ResourceState

# A fleet no larger than this starts with every cluster open.
_MOST_OPEN = 3
_COLUMNS = ("Cluster", "State", "Where", "Queues", "Drift", "Last operation")


def render(fleet: Fleet) -> str:
    style, script = _asset("style", "page.css"), _asset("script", "page.js")
    digest = base64.b64encode(hashlib.sha256((script.text or "").encode()).digest()).decode()
    # The page may load nothing, and run only its own script.
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        "",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "", "hpcplane fleet"),
        style,
    )
    page = tag("html", "", head, tag("body", "", _header(fleet), _list(fleet), script), lang="en")
    return f"<!doctype html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _asset(name: str, file: str) -> Element:
    element = Element(name)
    element.text = files(__package__).joinpath(file).read_text(encoding="utf-8")
    return element


def _header(fleet: Fleet) -> Element:
    clusters = [history.cluster for history in fleet.clusters]
    statuses = [cluster.drift.status for cluster in clusters if cluster.drift]
    totals = (
        ("clusters", len(clusters), ""),
        ("queues", sum(len(cluster.spec.get("queues", {})) for cluster in clusters), ""),
        ("changing", sum(cluster.reconciling for cluster in clusters), "busy"),
        ("drifted", statuses.count("drifted"), "warn"),
        *([("drift unknown", statuses.count("unknown"), "warn")] if "unknown" in statuses else []),
        ("with failures", sum(map(_failing, fleet.clusters)), "bad"),
    )
    tiles = (
        tag(
            "div",
            f"tile {tone if number else ''}",
            tag("span", "", label),
            tag("b", "", str(number)),
        )
        for label, number, tone in totals
    )
    stamp = f"As of {output.moment(fleet.read_time)} · times are UTC · hpcplane {__version__}"
    title = tag("div", "", tag("h1", "", "Fleet"), tag("p", "quiet", stamp))
    return tag("header", "", title, tag("div", "tiles", *tiles))


def _list(fleet: Fleet) -> Element:
    if not fleet.clusters:
        return tag("main", "", tag("p", "", "No clusters. Make one with hpcplane submit FILE."))
    worst_first = sorted(
        fleet.clusters,
        key=lambda each: (not _failing(each), not _drifted(each.cluster), each.cluster.name),
    )
    few = len(worst_first) <= _MOST_OPEN
    hint = "Filter by name, state, place, owner or label"
    search = tag("input", id="filter", type="search", placeholder=hint, aria_label=hint)
    return tag(
        "main",
        "",
        not few and tag("div", "search", search, tag("output", "quiet", id="matches")),
        tag("div", "columns", *(tag("span", "", column) for column in _COLUMNS)),
        *(_cluster(history, opened=few) for history in worst_first),
    )


def _drifted(cluster: Cluster) -> bool:
    return bool(cluster.drift and cluster.drift.drifted)


def _failing(history: ClusterHistory) -> bool:
    cluster = history.cluster
    return (
        cluster.state == ClusterState.FAILED
        or any(resource.state == ResourceState.FAILED for resource in cluster.resources)
        or any(last.operation.state == OperationState.FAILED for last in history.operations[:1])
    )


def _cluster(history: ClusterHistory, *, opened: bool) -> Element:
    cluster = history.cluster
    spec = read_known(Spec, cluster.spec)[0]
    where = f"{spec.provider} {spec.region} · {spec.scheduler_type}"
    labels = [f"{name}={value}" for name, value in spec.labels.items()]
    last = history.operations[0].operation if history.operations else None
    heading = tag(
        "summary",
        "",
        tag("h2", "", cluster.name),
        tag("span", "", badge(cluster.state)),
        tag("span", "", where),
        tag("span", "", str(len(spec.queues))),
        tag("span", "", _drift_verdict(cluster)),
        tag("span", "", last.action, " ", badge(last.state)) if last else None,
    )
    facts = [
        f"generation {cluster.generation}",
        f"created {output.moment(cluster.create_time)}",
        cluster.owner and f"owner {cluster.owner}",
        spec.account and f"account {spec.account}",
        cluster.expire_time and f"expires {output.moment(cluster.expire_time)}",
        *labels,
    ]
    earlier = f"Earlier ones: hpcplane history {cluster.name}"
    body = tag(
        "div",
        "body",
        bool(spec.description) and tag("p", "", spec.description),
        tag("p", "quiet", " · ".join(filter(None, facts))),
        *(tag("p", "error", r.error.message) for r in cluster.resources if r.error),
        diagram(cluster, spec),
        bool(spec.queues) and queue_table(spec),
        *_drift(cluster),
        tag("h3", "", "Operations"),
        *(operation_panel(timed, opened=not at) for at, timed in enumerate(history.operations)),
        history.has_earlier and tag("p", "quiet", earlier),
        _resources(cluster),
    )
    words = [cluster.name, cluster.state, where, cluster.owner or "", *labels]
    words.append(cluster.drift.status if cluster.drift else "")
    words.append("failed failures" if _failing(history) else "")
    return tag(
        "details",
        "cluster",
        heading,
        body,
        id=f"cluster-{cluster.name}",
        open=opened,
        data_words=" ".join(words).lower(),
    )


def _drift_verdict(cluster: Cluster) -> Element:
    if cluster.drift and cluster.drift.findings:
        return tag("span", "badge warn", show_drift.summary(cluster.drift))
    return tag("span", "quiet", "none" if cluster.drift else "not checked")


def _drift(cluster: Cluster) -> list[Child]:
    if not (drift := cluster.drift) or not drift.findings:
        return []
    rows = (
        (
            tag("code", "", finding.address),
            " ".join(
                filter(None, [finding.kind, finding.changed_by and f"by {finding.changed_by}"])
            ),
            finding.field,
            *(
                value is not None and tag("code", "", output.value(value))
                for value in (finding.expected, finding.actual)
            ),
        )
        for finding in drift.findings
    )
    stopped = drift.repair_stopped
    return [
        tag("h3", "", "Drift ", tag("span", "quiet", f"checked {output.moment(drift.check_time)}")),
        table(("Resource", "Finding", "Field", "Expected", "Actual"), rows),
        stopped and tag("p", "error", f"Automatic repair has stopped: {stopped}"),
    ]


def _resources(cluster: Cluster) -> Element:
    rows = (
        (tag("code", "", each.address), badge(each.state), tag("code", "", each.id))
        for each in cluster.resources
    )
    heading = tag("summary", "", show.count(len(cluster.resources), "resource"))
    return tag("details", "resources", heading, table(("Resource", "State", "Id"), rows))
