"""A real Slurm behind the PCS stand-in. This module imports the standard library alone."""

import os
import shutil
import subprocess
import sys

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
UNSHARE = ("unshare", "--mount", "--net", "--ipc", "--uts", "--pid", "--fork", "--kill-child")
_PROGRAMS = (
    *("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd", "mariadb-install-db"),
    *("ip", "nsenter", "unshare", "pivot_root", "python3"),
)


def obstacle() -> str | None:
    """Why no real Slurm can run here, and the remedy."""
    if sys.platform != "linux":
        return "A real Slurm needs Linux. Leave out --slurm to simulate jobs."
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=PATH)]:
        return (
            f"A real Slurm needs {', '.join(missing)}. On Debian, .ci/install-slurm in a "
            "checkout installs them. Or leave out --slurm to simulate jobs."
        )
    if os.geteuid() != 0:
        return "A real Slurm needs root, to run jobs as the cluster's users. Use sudo."
    trial = [*UNSHARE, "--mount-proc", "true"]
    tried = subprocess.run(trial, capture_output=True, text=True, env={"PATH": PATH}, check=False)
    if tried.returncode:
        return (
            f"A real Slurm needs namespaces of its own ({tried.stderr.strip()}). "
            "Use a virtual machine, or a container with CAP_SYS_ADMIN."
        )
    return None
