"""What only Lingjun has."""

from hpcplane.model.base import Input


class Lingjun(Input):
    pass


class LingjunQueue(Input):
    pass
