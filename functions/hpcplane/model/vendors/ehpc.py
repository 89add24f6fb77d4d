"""What only E-HPC and Alibaba's NAS have."""

from hpcplane.model.base import Input


class Ehpc(Input):
    pass


class EhpcQueue(Input):
    pass


class Nas(Input):
    pass
