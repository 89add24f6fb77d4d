"""Import: taking objects that were made by hand as a cluster's own."""

from collections.abc import Mapping

from hpcplane.engine.blueprint import Blueprint, resolve
from hpcplane.engine.diff import decide
from hpcplane.engine.inventory import Inventory
from hpcplane.engine.kind import Phase
from hpcplane.engine.ledger import Ledger
from hpcplane.model.errors import Reason, RefusedError
from hpcplane.model.resources import Incarnation
from hpcplane.model.status import ResourceState


def adopt(
    inventory: Inventory,
    blueprint: Blueprint,
    ids: Mapping[str, str],
    ledger: Ledger,
    operation: str,
) -> None:
    """Fill `inventory.records`, using only reads. Refuses an object that would be replaced."""
    for address, resource in blueprint.resources.items():
        id_ = resource.existing_id or ids.get(address)
        if id_ is None or not resource.dependencies <= inventory.records.keys():
            continue
        needed = (inventory.records[dependency] for dependency in sorted(resource.dependencies))
        desired = resolve(resource.properties, inventory.look_up)
        incarnation = Incarnation(
            number=1,
            kind=resource.kind,
            id=id_,
            state=ResourceState.UPDATING,
            applied=desired,
            uses=[record.handle(record.current) for record in needed if record.current],
            owned=resource.existing_id is None,
            imported=resource.existing_id is None,
            retain=resource.retain,
            created_by=operation,
            was_ready=True,
        )
        observed = inventory.observe(address, incarnation)
        if observed is None or observed.phase is not Phase.READY:
            raise _cannot(f"{id_} is absent, failed or in mid-change. Try again when it is ready.")
        decision = decide(inventory.kinds[resource.kind], resource, desired, incarnation, observed)
        if decision.action == "replace":
            fields = ", ".join(sorted(decision.changed))
            raise _cannot(
                f"No spec gives {id_} as it is: it differs in {fields}. Change that first."
            )
        incarnation.attributes = observed.attributes
        record = inventory.records[address] = ledger.blank(address)
        record.current, record.last_number = incarnation, 1
    if left_out := sorted(ids.keys() - inventory.records.keys()):
        raise _cannot(f"{', '.join(left_out)} would need something that does not exist yet.")


def _cannot(message: str) -> RefusedError:
    return RefusedError.because(Reason.INVALID_REQUEST, message, "source.ids")
