"""The zip file that the functions run from."""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from hpcplane import __version__
from hpcplane.deploy import libraries
from hpcplane.deploy.errors import DeployError
from hpcplane.deploy.libraries import Target
from hpcplane.deploy.template import PACKAGE, Template

# The providers that a bundle may lack, each with the parameter that turns it on.
SWITCHES = {"alibaba": "AlibabaRoleArn", "google": "GoogleProject"}
# [docs] Lambda's quota for a function's code, unzipped.
MOST_BYTES = 250 * 2**20

_MANIFEST = "hpcplane-bundle.json"
_FOR_USERS = ("__main__.py", "cli", "client", "convert", "deploy", "sandbox", "selftest")
_NOT_CODE = ("constraints.txt", "infra", "statemachines")
# The text of these modules is sent to nodes, so bytecode is not enough.
_AS_SOURCE = (PACKAGE / "providers/aws/pcs/slurm/node", PACKAGE / "providers/aws/pcs/programs")


@dataclass(frozen=True)
class Manifest:
    version: str
    runtime: str
    architecture: str
    providers: list[str]
    bytecode: bool


@dataclass(frozen=True)
class Bundle:
    content: bytes
    manifest: Manifest
    unzipped_bytes: int

    @classmethod
    def of(cls, content: bytes) -> "Bundle":
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                fields = json.loads(archive.read(_MANIFEST))
                size = sum(entry.file_size for entry in archive.infolist())
            if (version := fields["version"]) != __version__:
                raise DeployError(
                    "USAGE",
                    f"The bundle is of hpcplane {version}, and the template of {__version__}. "
                    "Build it again, or deploy with that release.",
                )
            return cls(content, Manifest(**fields), size)
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
            message = "The file is not a bundle. Build one with `hpcplane bundle`."
            raise DeployError("USAGE", message) from error


def target_of(template: Template) -> Target:
    functions = template["Globals"]["Function"]
    return Target(functions["Runtime"], functions["Architectures"][0])


def providers_turned_on(parameters: Mapping[str, str]) -> set[str]:
    return {provider for provider, switch in SWITCHES.items() if parameters.get(switch)}


def own_files(providers: Collection[str]) -> Iterator[Path]:
    """What the functions need of this package: code, and data such as boot scripts."""
    absent = (f"providers/{name}" for name in SWITCHES if name not in providers)
    left_out = {PACKAGE / name for name in (*_FOR_USERS, *_NOT_CODE, *absent)}

    def walk(folder: Path) -> Iterator[Path]:
        for path in sorted(folder.iterdir()):
            if path not in left_out and not path.name.startswith((".", "__pycache__")):
                yield from walk(path) if path.is_dir() else [path]

    return walk(PACKAGE)


def own_code(target: Target) -> Bundle:
    """For a host that has the libraries. Bytecode keeps it small: every worker unpacks a copy."""
    buffer = io.BytesIO()
    with zipfile.PyZipFile(buffer, "w") as archive:
        for file in own_files(SWITCHES):
            name = file.relative_to(PACKAGE.parent)
            if file.suffix == ".py" and file.parent not in _AS_SOURCE:
                archive.writepy(str(file), name.parent.as_posix())
            else:
                archive.write(file, name)
        archive.writestr(_MANIFEST, _manifest(target, SWITCHES, bytecode=True))
    return Bundle.of(buffer.getvalue())


def build(target: Target, providers: Collection[str]) -> Bundle:
    """The same release and target give the same bytes, so deploying again changes nothing."""
    with tempfile.TemporaryDirectory(prefix="hpcplane-bundle-") as name:
        folder = Path(name)
        assemble(folder, target, providers)
        bytecode = _compile(folder, target)
        (folder / _MANIFEST).write_text(_manifest(target, providers, bytecode=bytecode))
        bundle = Bundle.of(_zipped(folder))
    if bundle.unzipped_bytes > MOST_BYTES:
        raise DeployError(
            "BUILD_FAILED",
            f"The bundle takes {bundle.unzipped_bytes >> 20} MB unzipped, and Lambda allows "
            f"{MOST_BYTES >> 20}. Leave out a provider.",
        )
    return bundle


def assemble(folder: Path, target: Target, providers: Collection[str]) -> None:
    libraries.install(folder, target, sorted({"aws", *providers}))
    for file in own_files(providers):
        copy = folder / file.relative_to(PACKAGE.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _manifest(target: Target, providers: Collection[str], *, bytecode: bool) -> str:
    names = sorted({"aws", *providers})
    return json.dumps(
        asdict(Manifest(__version__, target.runtime, target.architecture, names, bytecode))
    )


def _compile(folder: Path, target: Target) -> bool:
    """Lambda's code folder is read-only, so without bytecode every cold start compiles.

    Only the runtime's own version of Python can write it. False if there is none here.
    """
    is_this_one = target.python == f"{sys.version_info.major}.{sys.version_info.minor}"
    python = sys.executable if is_this_one else shutil.which(target.runtime)
    if not python:
        return False
    # Unchecked, since a zip file does not keep the times that Python would compare.
    switches = ["-qq", "--invalidation-mode=unchecked-hash", "-d", "/var/task"]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    subprocess.run(
        [python, "-S", "-m", "compileall", *switches, str(folder)],
        env=clean | {"PYTHONHASHSEED": "0"},
        capture_output=True,
    )
    # Its exit code says little: a library may hold a file that is not for this Python.
    return any(folder.glob("hpcplane/__pycache__/*.pyc"))


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*")):
            if (folder / name).is_file():
                entry = zipfile.ZipInfo(name)
                # Lambda runs as another user, whatever the umask was here.
                entry.create_system, entry.external_attr = 3, 0o100644 << 16
                archive.writestr(entry, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
