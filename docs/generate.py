"""Rewrites the generated end of requests.md from the models. Run: python docs/generate.py"""

import json
from pathlib import Path

from hpcplane.model import limits, request_files, yaml_text
from hpcplane.model.requests import ACTIONS, Request
from hpcplane.model.schema import json_schema

PAGE = Path(__file__).with_name("requests.md")
MARKER = "<!-- The rest is written by `python docs/generate.py`. -->"

LIMITS = {
    "Bytes in a request, as compact JSON": limits.REQUEST_BYTES,
    "Bytes in a cluster's stored spec": limits.SPEC_BYTES,
    "Bytes in a file": request_files.FILE_BYTES,
    "Values in a YAML file, with aliases expanded": yaml_text.MOST_VALUES,
    "Levels of nesting": limits.NESTING_DEPTH,
    "Further errors in one error's `details`": limits.REPORTED_ERRORS,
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


def page() -> str:
    definitions = json_schema()["$defs"]
    envelope = set(Request.model_fields)
    any_action = definitions[next(iter(ACTIONS.values())).__name__]
    lines = [PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER, "", "## Limits", ""]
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


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
