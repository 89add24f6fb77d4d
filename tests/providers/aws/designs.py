"""Designs for tests of pure code, which give only the choices that they are about."""

from hpcplane.engine.design import Design
from hpcplane.engine.kind import Owner

OWNER = Owner("test", "demo", "u1")
_SHARED = {"node_boundary": "", "network": {"zones": [], "ranges": {}}, "storage": {}}
_QUEUE = {"instance_types": [], "image_types": [], "smallest_vcpus": 1, "largest_vcpus": 1}
_SLURM = {
    "controller_zone": "",
    "slurm_version": "",
    "accounting": False,
    "login": {"instance_type": ""},
    "queues": {},
    "default_queue": None,
}


def batch_design(spec, queues):
    filled = {name: _QUEUE | chosen for name, chosen in queues.items()}
    return Design(OWNER, spec, _SHARED | {"queues": filled})


def pcs_design(spec, uids):
    return Design(OWNER, spec, _SHARED | _SLURM | {"uids": uids})
