"""The message group in which we put someone else's request on the queue."""

import re

from hpcplane.model.base import NAME_PATTERN


def message_group(cluster: object) -> str:
    """The cluster's name. Requests without a usable one share a group, and intake rejects them."""
    return cluster if isinstance(cluster, str) and re.fullmatch(NAME_PATTERN, cluster) else "-"
