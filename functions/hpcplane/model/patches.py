"""JSON merge patches: their shape, derived from the model that they patch, and their effect."""

from functools import cache, reduce
from operator import or_
from types import GenericAlias, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import Field, create_model

from hpcplane.model.base import Input, Json, snake_case

# The model that each patch is for.
PATCHED: dict[type, type] = {}


@cache
def patch_model(model: type[Input]) -> type[Input]:
    """The model with every field and map entry optional, and removable with null."""
    fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        annotation = _patchable(field.annotation)
        if field.metadata:
            annotation = Annotated[annotation, *field.metadata]
        fields[name] = (annotation | None, Field(default=None, description=field.description))
    patch = create_model(f"{model.__name__}Patch", __base__=Input, **fields)
    PATCHED[patch] = model
    return patch


def _patchable(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is dict:
        return GenericAlias(dict, (arguments[0], _patchable(arguments[1]) | None))
    if origin in (Union, UnionType):
        return reduce(or_, map(_patchable, arguments))
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Input):
        return patch_model(annotation)
    return annotation  # Lists too: a patch replaces them whole.


# Maps whose keys are the user's own words, and not field names in some spelling.
FREE_FORM = frozenset({"shares", "labels", "environment", "settings", "node_unit"})


def merge_patch(target: Any, patch: Any, *, free_form: bool = False) -> Any:
    """RFC 7396: objects merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    merged: Json = dict(target) if isinstance(target, dict) else {}
    for spelled, value in patch.items():
        key = spelled if free_form else snake_case(spelled)
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value, free_form=key in FREE_FORM)
    return merged
