"""A partition's jobs, where Slurm can be asked. A delete must get through where it cannot."""

from hpcplane.model.base import Json
from hpcplane.providers.aws.cloud import Aws
from hpcplane.providers.aws.pcs import slurm
from hpcplane.providers.aws.pcs.slurm.commands import NoLoginNodeError, login_node


def count_jobs(aws: Aws, properties: Json) -> int | None:
    """None if no login node answers."""
    if not (group_id := properties.get("login_group")):
        return None
    try:
        login_node(aws, group_id)
        return slurm.active_jobs(aws, group_id, properties["partition"])
    except NoLoginNodeError:
        return None


def cancel_jobs(aws: Aws, properties: Json) -> bool:
    """False if no login node answers."""
    if not (group_id := properties.get("login_group")):
        return False
    try:
        slurm.end_jobs(aws, group_id, properties["partition"])
    except NoLoginNodeError:
        return False
    return True
