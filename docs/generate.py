"""Rewrites the generated parts of docs/reference/. Run: python docs/generate.py"""

import json
from pathlib import Path
from typing import get_args, get_origin

from pydantic import BaseModel

from hpcplane.engine.jobs import JobRunner
from hpcplane.engine.provider import Provider
from hpcplane.model import limits, request_files
from hpcplane.model.backends import backends
from hpcplane.model.requests import ACTIONS, Request
from hpcplane.model.schema import json_schema
from hpcplane.model.spec import Spec
from hpcplane.providers import load_provider

PAGE = Path(__file__).parent / "reference" / "requests.md"
BACK_ENDS_PAGE = PAGE.parent / "back-ends" / "README.md"
MARKER = "<!-- The rest is written by `python docs/generate.py`. -->"

LIMITS = {
    "Bytes in a request, as compact JSON": limits.REQUEST_BYTES,
    "Bytes in a cluster's stored spec": limits.SPEC_BYTES,
    "Bytes in a file": request_files.FILE_BYTES,
    "Values in a file. In YAML, keys count too, and aliases are expanded": limits.FILE_VALUES,
    "Characters in a key that holds an object or a list": limits.NAME_CHARACTERS,
    "Levels of nesting": limits.NESTING_DEPTH,
    "Further errors in one error's `details`": limits.REPORTED_ERRORS,
    "Bytes in those errors' messages and paths": limits.ERROR_BYTES,
}
BOUNDS = {
    "minimum": "from {}",
    "exclusiveMinimum": "above {}",
    "maximum": "up to {}",
    "maxLength": "at most {} characters",
    "minItems": "at least {}",
    "maxItems": "at most {}",
    "maxProperties": "at most {}",
}
NOUNS = {"string": "text", "integer": "whole number", "boolean": "true or false"}


def written_by_hand(path):
    return path.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER


def page() -> str:
    definitions = json_schema()["$defs"]
    envelope = set(Request.model_fields)
    any_action = definitions[next(iter(ACTIONS.values())).__name__]
    lines = [written_by_hand(PAGE), "", "## Limits", ""]
    lines += ["| What | At most |", "|---|---|"]
    lines += [f"| {what} | {most:,} |" for what, most in LIMITS.items()]
    lines += ["", "The tables below give each field's own limits.", ""]
    lines += ["## Fields of every request", "", *table(any_action, envelope - {"action"})]
    lines += ["## Actions", ""]
    for action, model in ACTIONS.items():
        schema = definitions[model.__name__]
        own = set(schema["properties"]) - envelope
        lines += [f"### `{action}`", "", schema["description"], "", *table(schema, own)]
    lines += ["## Objects", ""]
    actions = {"Request", *(model.__name__ for model in ACTIONS.values())}
    objects = [name for name in definitions if name not in actions and not name.endswith("Patch")]
    for name in sorted(objects, key=lambda name: name != "Spec"):
        lines += [f"### {name}", "", *table(definitions[name], definitions[name]["properties"])]
    return "\n".join(lines)


def table(schema, names):
    rows = []
    for name, field in schema["properties"].items():
        if name in names:
            default = "required" if name in schema.get("required", ()) else default_of(field)
            meaning = field.get("description", "").replace("\n", " ")
            rows.append(f"| `{name}` | {type_of(field)} | {default} | {meaning} |")
    return ["| Field | Type | Default | Meaning |", "|---|---|---|---|", *rows, ""] if rows else []


def default_of(field):
    default = field.get("default")
    return "" if default is None or isinstance(default, dict | list) else f"`{json.dumps(default)}`"


def type_of(field):
    bounds = ", ".join(words.format(field[key]) for key, words in BOUNDS.items() if key in field)
    return bare_type_of(field) + (f" ({bounds})" if bounds else "")


def bare_type_of(field):
    if "$ref" in field:
        name = field["$ref"].rpartition("/")[2]
        patched = name.removesuffix("Patch")
        return f"{'a patch on ' if patched != name else ''}[{patched}](#{patched.lower()})"
    if "anyOf" in field:
        return " or ".join(type_of(one) for one in field["anyOf"] if one.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(f"`{word}`" for word in field.get("enum") or [field["const"]])
    if field.get("type") == "array":
        return f"list of {bare_type_of(field['items'])}"
    values = [*field.get("patternProperties", {}).values(), field.get("additionalProperties")][0]
    if isinstance(values, dict):
        return f"map of {bare_type_of(values)}"
    return NOUNS.get(field.get("type"), field.get("type", "any"))


def back_ends_page() -> str:
    return "\n".join([written_by_hand(BACK_ENDS_PAGE), "", *support_tables()])


def support_tables():
    every = sorted(backends().values(), key=lambda backend: backend.provider != "aws")

    def grid(heading, rows):
        lines = [[heading, *(backend.title for backend in every)], *rows]
        lines = [f"| {' | '.join(cells)} |" for cells in lines]
        return [lines[0], "|---" * (len(every) + 1) + "|", *lines[1:], ""]

    def marked(rows):
        return [[f"`{name}`", *("yes" if each else "-" for each in marks)] for name, marks in rows]

    chosen_by = [
        ["`provider`", *(f"`{backend.provider}`" for backend in every)],
        ["`scheduler.type`", *(", ".join(f"`{s}`" for s in b.schedulers) for b in every)],
    ]
    actions = [(action, [takes(backend, action) for backend in every]) for action in ACTIONS]
    use = ["Current use in `hpcplane shares`", *("yes" if tells_use(b) else "-" for b in every)]
    fields = [row for path, inner in parts(Spec) for row in field_rows(every, path, inner)]
    return [
        *("## Choosing one", "", *grid("Field", chosen_by)),
        *("## Actions", "", *grid("Action", [*marked(actions), use])),
        *("## Fields", "", *grid("Field", marked(fields))),
    ]


def takes(backend, action):
    provider = load_provider(backend.name)
    if action in ("put_job_template", "remove_job_template", "submit_job", "cancel_job"):
        return backend.runs_jobs and provider.jobs is not None
    if action in ("mount_nas", "unmount_nas"):
        return any(field.partition(".")[0] == "storage" for field in backend.fields)
    return action != "import_cluster" or type(provider).discover is not Provider.discover


def tells_use(backend):
    runner = load_provider(backend.name).jobs
    return runner is not None and type(runner).share_use is not JobRunner.share_use


def parts(annotation):
    """The names, or `*`, that may follow a path of this type, each with its own type."""
    if get_origin(annotation) in (list, dict):
        return [("*", get_args(annotation)[-1])]
    if get_origin(annotation):
        return [part for inner in get_args(annotation) for part in parts(inner)]
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [(name, field.annotation) for name, field in annotation.model_fields.items()]
    return []


def field_rows(every, path, annotation):
    """One row for a field, unless the back ends differ over what is below it."""
    below = [
        row
        for name, inner in parts(annotation)
        for row in field_rows(every, f"{path}.{name}", inner)
    ]
    if any(marks != below[0][1] for _, marks in below):
        return below
    return [(path, below[0][1] if below else [honours(backend, path) for backend in every])]


def honours(backend, path):
    return any(f"{path}.".startswith(f"{field}.") for field in backend.honoured)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    BACK_ENDS_PAGE.write_text(back_ends_page(), encoding="utf-8")
