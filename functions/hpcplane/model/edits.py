"""What each request does to a spec. Pure: the same request and spec give the same result."""

from operator import attrgetter
from typing import Any

from hpcplane.model import limits, requests
from hpcplane.model.base import Json, snake_case
from hpcplane.model.checks import check_spec
from hpcplane.model.errors import Error, Reason, RefusedError, invalid
from hpcplane.model.hints import nearest
from hpcplane.model.parsing import validate
from hpcplane.model.spec import Spec

_ALWAYS_FIXED = ("provider", "region", "account", "scheduler.type", "network.from_cluster")
# Maps whose keys are the user's own words, and not field names in some spelling.
FREE_FORM = frozenset({"shares", "labels", "environment", "settings", "node_unit"})


def entry_named(request: requests.Request) -> str | None:
    """The entry of the spec that a request edits, such as `queues.gpu`."""
    if isinstance(request, requests.AddQueue | requests.UpdateQueue | requests.RemoveQueue):
        return f"queues.{request.name}"
    if isinstance(request, requests.MountNas | requests.UnmountNas):
        return f"storage.{request.name}"
    if isinstance(request, requests.PutJobTemplate | requests.RemoveJobTemplate):
        return f"job_templates.{request.name}"
    if isinstance(request, requests.SubmitJob):
        return "jobs"  # No resource lies under this, so the plan of a job is empty.
    return None


def is_partial(request: requests.Request) -> bool:
    """Whether its plan, and so its `running_jobs` and `delete_data`, cover only a part."""
    return isinstance(request, requests.UpdateDefaults) or entry_named(request) is not None


def edit_entry(spec: Spec, request: requests.Request, *, resuming: bool) -> Spec:
    """The spec after a request that names one entry. `resuming` says that the entry failed."""
    if isinstance(request, requests.SubmitJob):
        return spec
    document = spec.model_dump(mode="json")
    section, _, name = (entry_named(request) or "").partition(".")
    entries = document[section]
    if isinstance(request, requests.AddQueue):
        if name in entries and not resuming:
            raise RefusedError.because(
                Reason.ALREADY_EXISTS, f"Queue {name} exists. Change it with update_queue.", "name"
            )
        entries[name] = request.queue.model_dump(mode="json")
    elif isinstance(request, requests.MountNas):
        entries[name] = request.storage.model_dump(mode="json")
    elif isinstance(request, requests.PutJobTemplate):
        entries[name] = request.job.model_dump(mode="json")
    elif name not in entries:
        if not resuming or isinstance(request, requests.UpdateQueue):
            advice = f"It has {', '.join(sorted(entries)) or 'none'}."
            # For a removal, a guess would point at another entry to remove.
            if isinstance(request, requests.UpdateQueue) and (found := nearest(name, entries)):
                advice = f"Did you mean {found}?"
            message = f"The cluster has no {name} among its {section}. {advice}"
            raise RefusedError.because(Reason.NOT_FOUND, message, "name")
    elif isinstance(request, requests.UpdateQueue):
        entries[name] = merge_patch(entries[name], request.queue)
    else:
        del entries[name]
    return validate(Spec, document, "spec")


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


def completed(spec: Spec, before: Spec | None, default_region: str) -> Spec:
    """The spec as it is stored, with its Region and scheduler named, once it passes the checks."""
    scheduler = spec.scheduler.model_copy(update={"type": spec.scheduler_type})
    region = spec.region or (before.region if before else default_region)
    account = spec.account or (before.account if before else None)
    spec = spec.model_copy(update={"region": region, "account": account, "scheduler": scheduler})
    if before and "deletion_protection" not in spec.model_fields_set:
        spec = spec.model_copy(update={"deletion_protection": before.deletion_protection})
    errors = check_spec(spec)
    if (size := len(spec.model_dump_json(exclude_defaults=True).encode())) > limits.SPEC_BYTES:
        message = f"The spec would have {size} bytes; the limit is {limits.SPEC_BYTES}. Shorten it."
        errors.append(invalid("spec", message))
    if errors:
        raise RefusedError(*errors)
    return spec


def same_spec(one: Spec, other: Spec) -> bool:
    return one.model_dump() == other.model_dump()


def changed_fixed_fields(before: Spec, after: Spec, also: tuple[str, ...] = ()) -> list[Error]:
    before, after = (Spec.model_validate(spec.model_dump()) for spec in (before, after))
    return [
        Error(
            reason=Reason.IMMUTABLE_FIELD,
            path=f"spec.{path}",
            message=f"{path} cannot change while the cluster exists. Put it back, or make a new "
            "cluster; retained storage can move to that through existing_id.",
        )
        for path in (*_ALWAYS_FIXED, *also)
        if attrgetter(path)(before) != attrgetter(path)(after)
    ]
