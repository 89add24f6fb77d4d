"""What only Google Cluster Director has."""

from hpcplane.model.base import Input


class Google(Input):
    pass


class GoogleQueue(Input):
    pass


class GoogleStorage(Input):
    pass
