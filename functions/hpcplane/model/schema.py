"""JSON Schemas of the requests and of each event's detail."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from hpcplane.model import events
from hpcplane.model.base import Input, Json
from hpcplane.model.descriptions import descriptions
from hpcplane.model.errors import RefusedError, invalid
from hpcplane.model.explain import printable
from hpcplane.model.patches import PATCHED, patch_model
from hpcplane.model.requests import ACTIONS, UpdateQueue
from hpcplane.model.spec import Queue


class _Generator(GenerateJsonSchema):
    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        generated = super().dict_schema(schema)
        if "patternProperties" in generated:
            generated["additionalProperties"] = False
        return generated

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for name, text in descriptions(PATCHED.get(schema["cls"], schema["cls"])).items():
            generated["properties"][name].setdefault("description", text)
        return generated

    def encode_default(self, dft: Any) -> Any:
        # pydantic cannot encode a model whose serializer has not been built yet.
        return super().encode_default(dft.model_dump() if isinstance(dft, Input) else dft)

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        # pydantic leaves a bound on a union of numbers under its own name for it.
        bounds = self.ValidationsMapping.numeric
        return {bounds.get(key, key): value for key, value in generated.items()}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(subject: str = "request") -> Json:
    """The schema of a request file, or of the event with this detail-type."""
    details = {_slug(detail_type): model for detail_type, model in events.DETAILS.items()}
    if _slug(subject) in ("request", "requests", _slug(events.CLUSTER_REQUEST)):
        schema = _request_schema()
    elif model := details.get(_slug(subject)):
        schema = model.model_json_schema(mode="serialization", schema_generator=_Generator)
    else:
        known = ", ".join(["request", *details])
        message = f"There is no schema called {printable(subject)}. Use one of: {known}."
        raise RefusedError(invalid("", message))
    return {"$schema": _Generator.schema_dialect, **schema}


def _request_schema() -> Json:
    patch = patch_model(Queue)
    references, schema = models_json_schema(
        [(model, "validation") for model in (*ACTIONS.values(), patch)],
        schema_generator=_Generator,
    )
    definitions = schema["$defs"]
    definitions[UpdateQueue.__name__]["properties"]["queue"] = references[patch, "validation"]
    for model in ACTIONS.values():
        definitions[model.__name__]["patternProperties"] = {r"^\$schema$": {"type": "string"}}
    definitions["Request"] = {"oneOf": [references[m, "validation"] for m in ACTIONS.values()]}
    request = {"$ref": "#/$defs/Request"}
    return {
        "title": "hpcplane requests",
        "description": "One request. A file may also hold a list of them.",
        "anyOf": [request, {"type": "array", "items": request, "minItems": 1}],
        "$defs": definitions,
    }


def _slug(name: str) -> str:
    return name.lower().replace(" ", "-").replace("_", "-")
