"""Operations, each with a bar for every resource that it wrote to."""

from xml.etree.ElementTree import Element

from hpcplane.cli.report.html import badge, tag
from hpcplane.cli.views import output, show
from hpcplane.client.fleet import TimedOperation
from hpcplane.model.base import epoch_seconds
from hpcplane.model.timeline import Span


def operation_panel(timed: TimedOperation, *, opened: bool) -> Element:
    operation, timeline = timed.operation, timed.timeline
    heading = tag(
        "summary",
        "",
        tag("b", "", operation.action),
        tag("span", "", badge(operation.state)),
        tag("span", "quiet", output.moment(operation.create_time)),
        tag("span", "quiet", show.duration(operation)),
        tag("code", "quiet clipped", operation.idempotency_key, title=operation.idempotency_key),
    )
    errors = operation.error.all() if operation.error else []
    left_out = f"The {timeline.omitted} shortest are left out."
    return tag(
        "details",
        "operation",
        heading,
        *(tag("p", "error", tag("b", "", error.reason), " ", error.message) for error in errors),
        operation.waiting_for and tag("p", "quiet", f"Waiting for {operation.waiting_for}"),
        _chart(timed) if timeline.spans else tag("p", "quiet", "No writes to the cloud recorded."),
        bool(timeline.omitted) and tag("p", "quiet", left_out),
        open=opened,
    )


def _chart(timed: TimedOperation) -> Element:
    operation, spans = timed.operation, timed.timeline.spans
    length = max(1, *(span.end for span in spans))
    if operation.end_time:
        took = epoch_seconds(operation.end_time) - epoch_seconds(operation.create_time)
        length = max(length, took)
    verbs = dict.fromkeys(map(_outcome, spans))
    legend = tag("div", "legend", *(tag("span", "", tag("i", verb), verb) for verb in verbs))
    ticks = (tag("span", "", _brief(length * part / 2)) for part in range(3))
    cells = [legend, tag("div", "axis", *ticks), tag("span")]
    for span in spans:
        left, width = 100 * span.start / length, 100 * (span.end - span.start) / length
        place = f"left:{left:.1f}%;width:{width:.1f}%"
        bar = tag("i", _outcome(span), style=place, title=_outcome(span))
        took_words = "failed" if span.failed else _brief(span.end - span.start)
        cells += [tag("code", "", span.address), tag("div", "track", bar)]
        cells.append(tag("span", "took", took_words))
    return tag("div", "timeline", *cells)


def _outcome(span: Span) -> str:
    return "failed" if span.failed else span.verb


def _brief(seconds: float) -> str:
    return f"{round(seconds, 1):g} s" if seconds < 10 else show.length_of_time(seconds)
