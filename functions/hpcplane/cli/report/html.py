"""Building the page as a tree, so that whatever is given as text stays text."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from hpcplane.cli.views.output import visible

# None and False are left out, so that a part can be written as `condition and part`.
Child = Element | str | bool | None

_TONES = {
    **dict.fromkeys(("READY", "SUCCEEDED"), "good"),
    **dict.fromkeys(("FAILED", "REJECTED"), "bad"),
    "CANCELLED": "quiet",
}


def tag(name: str, classes: str = "", /, *children: Child, **attributes: object) -> Element:
    element = Element(name, {"class": classes} if classes else {})
    for key, value in attributes.items():
        if value is not None and value is not False:
            element.set(key.replace("_", "-"), "" if value is True else visible(str(value)))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif isinstance(child, str) and len(element):
            element[-1].tail = (element[-1].tail or "") + visible(child)
        elif isinstance(child, str):
            element.text = (element.text or "") + visible(child)
    return element


def table(headers: Sequence[str], rows: Iterable[Sequence[Child]]) -> Element:
    head = tag("tr", "", *(tag("th", "", header) for header in headers))
    body = (tag("tr", "", *(tag("td", "", cell) for cell in row)) for row in rows)
    return tag("div", "scrolls", tag("table", "", tag("thead", "", head), tag("tbody", "", *body)))


def badge(state: str) -> Element:
    return tag("span", f"badge {_TONES.get(state, 'busy')}", state.lower())
