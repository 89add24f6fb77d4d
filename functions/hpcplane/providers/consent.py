"""The ids that need their owner's consent, in the fields that several clouds share. By path."""

from hpcplane.model.spec import Spec


def images_of(spec: Spec) -> dict[str, str]:
    images = {f"spec.queues.{name}.image": queue.image for name, queue in spec.queues.items()}
    images["spec.login.image"] = spec.login.image if spec.login else None
    return {path: id_ for path, id_ in images.items() if id_}


def network_of(spec: Spec) -> dict[str, str]:
    return {
        f"spec.network.existing.{field}.{index}": id_
        for field in ("subnet_ids", "security_group_ids")
        for index, id_ in enumerate(getattr(spec.network.existing, field, ()))
    }
