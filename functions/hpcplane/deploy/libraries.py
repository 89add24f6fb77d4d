"""The functions' libraries, fetched by pip for Lambda's platform whatever this machine is."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hpcplane.deploy.errors import DeployError
from hpcplane.deploy.template import PACKAGE

REQUIREMENTS = Path(__file__).parent / "requirements"
CONSTRAINTS = PACKAGE / "constraints.txt"
MACHINES = {"arm64": "aarch64", "x86_64": "x86_64"}

# Published without wheels, and pip installs only wheels for another platform. They are pure
# Python, so one that is built here runs anywhere.
_SOURCE_ONLY = {"alibaba": ("alibabacloud-endpoint-util", "alibabacloud-tea")}


@dataclass(frozen=True)
class Target:
    runtime: str
    architecture: str

    @property
    def python(self) -> str:
        return self.runtime.removeprefix("python")

    @property
    def platforms(self) -> list[str]:
        """Best first. pip takes a manylinux tag as it is, and not as "this or older"."""
        # [docs] Amazon Linux 2 until Python 3.11, and Amazon Linux 2023 since.
        newest_glibc = 26 if self.python == "3.11" else 34
        tags = [f"manylinux_2_{glibc}" for glibc in range(newest_glibc, 16, -1)]
        return [f"{tag}_{MACHINES[self.architecture]}" for tag in (*tags, "manylinux2014")]


def install(folder: Path, target: Target, providers: Collection[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="hpcplane-wheels-") as wheels:
        if unbuilt := [name for provider in providers for name in _SOURCE_ONLY.get(provider, ())]:
            _pip("wheel", "--no-deps", f"--wheel-dir={wheels}", *unbuilt)
        _pip(
            "install",
            f"--target={folder}",
            f"--find-links={wheels}",
            "--only-binary=:all:",
            "--implementation=cp",
            f"--python-version={target.python}",
            *(f"--platform={platform}" for platform in target.platforms),
            "--no-compile",
            *(f"--requirement={REQUIREMENTS / provider}.txt" for provider in providers),
        )
    # Scripts, and the lists that hold their hashes, name this machine's Python.
    shutil.rmtree(folder / "bin", ignore_errors=True)
    for record in folder.glob("*.dist-info/RECORD"):
        record.unlink()


def _pip(command: str, *arguments: str) -> None:
    switches = ["--no-input", "--disable-pip-version-check", f"--constraint={CONSTRAINTS}"]
    done = subprocess.run(
        [sys.executable, "-m", "pip", command, *switches, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        last_lines = "\n".join(done.stderr.strip().splitlines()[-4:])
        raise DeployError(
            "BUILD_FAILED",
            "pip could not fetch the functions' libraries. Check that it can reach your package "
            f"index, or use --bundle with one built elsewhere. It said:\n{last_lines}",
        )
