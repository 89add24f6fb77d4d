"""Starting and stopping the sandbox: the shipped stack on ministack, and the strict cloud.

This imports the standard library alone. The emulators run in processes of their own.
"""

import contextlib
import importlib.util
import json
import math
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hpcplane.sandbox.slurm import obstacle

if os.name == "posix":
    from hpcplane.sandbox import processes

ACCESS_KEY = SECRET_KEY = "test"
ACCOUNT = "123456789012"
# Clusters may be in this one too.
SECOND_ACCOUNT = "210987654321"
REGION = "us-east-1"
STACK = "hpcplane"
# A NAT gateway's two minutes pass in 1.2 s.
TIME_SCALE = 0.01
# How long a job runs where no real scheduler runs it.
JOB_SECONDS = 2
# Template parameters that let the functions into the stand-ins of other clouds.
IDENTITIES = {
    "AlibabaRoleArn": "acs:ram::1234567890123456:role/hpcplane",
    "AlibabaOidcProviderArn": "acs:ram::1234567890123456:oidc-provider/aws",
    "GoogleProject": "sandbox",
    "GoogleWorkloadProvider": "projects/1/locations/global/workloadIdentityPools/aws/providers/aws",
}

CLOUD, CONTROL = "cloud", "control"
STATE_FILE = "sandbox.json"
_SLURM_MARK = "real-slurm"

_START_SECONDS = 120  # Ten times the usual, for a busy machine with nothing compiled yet.
_EXTRA_MODULES = ("aws_lambda_powertools", "flask", "ministack", "moto", "samtranslator")
# All that the emulators get of the user's environment: what Python needs to start.
_INHERITED = ("HOME", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "PATH", "PYTHONHOME", "PYTHONUSERBASE")


class SandboxError(Exception):
    """The message says what went wrong and what to do, for the user to read."""


@dataclass(frozen=True)
class Sandbox:
    """Where a running sandbox is. Both endpoints take the access key and secret `test`."""

    control_endpoint: str
    cloud_endpoint: str
    region: str
    queue_url: str
    event_bus: str
    stack: str


def home() -> Path:
    return Path(os.environ.get("HPCPLANE_HOME") or "~/.hpcplane").expanduser().absolute()


def running() -> Sandbox | None:
    """The sandbox that `up` started, if both of its emulators are still there."""
    return _found_in(home() / "sandbox") if os.name == "posix" else None


def up(
    *,
    drift_minutes: int = 15,
    faults: Sequence[str] = (),
    time_scale: float = TIME_SCALE,
    slurm: bool = False,
) -> Sandbox:
    """Start a sandbox that stays. One that is running is returned, with only `faults` applied."""
    _check(drift_minutes, time_scale, slurm)
    with _home_to_ourselves() as directory:
        if sandbox := running():
            if slurm and not (directory / _SLURM_MARK).exists():
                raise SandboxError(
                    "The running sandbox has no real Slurm. Stop it with `hpcplane local down`, "
                    "which forgets its clusters, and start it again."
                )
            if faults:
                set_faults(sandbox, faults)
            return sandbox
        processes.remove(directory)
        try:
            return _start(directory, drift_minutes, faults, time_scale, slurm)
        except BaseException:
            processes.remove(directory)
            raise


def down() -> bool:
    """Stop the sandbox that `up` started and forget its clusters. False if none was running."""
    if os.name != "posix" or not (home() / "sandbox").exists():
        return False
    with _home_to_ourselves() as directory:
        return processes.remove(directory)


@contextlib.contextmanager
def throwaway(
    *,
    drift_minutes: int = 15,
    faults: Sequence[str] = (),
    time_scale: float = TIME_SCALE,
    slurm: bool = False,
) -> Iterator[Sandbox]:
    """A sandbox that ends with the block, or with this process."""
    _check(drift_minutes, time_scale, slurm)
    directory = Path(tempfile.gettempdir(), f"hpcplane-{secrets.token_hex(8)}")
    with processes.removed_afterwards(directory):
        yield _start(directory, drift_minutes, faults, time_scale, slurm)


def set_faults(sandbox: Sandbox, faults: Sequence[str]) -> None:
    """Replace the cloud's faults with these, each NAME=VALUE. An empty list clears them."""
    import urllib.request

    from hpcplane.sandbox.cloud.server import parse_faults

    try:
        body = parse_faults(list(faults)).model_dump_json().encode()
    except ValueError as error:
        raise SandboxError(f"The faults are not valid: {error}") from error
    url = f"{sandbox.cloud_endpoint}/_hpcplane/faults"
    headers = {"Content-Type": "application/json"}
    unproxied = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        unproxied.open(urllib.request.Request(url, body, headers, method="PUT"), timeout=30).close()
    except OSError as error:
        remedy = "Start it again with `hpcplane local up`."
        raise SandboxError(f"The sandbox does not answer ({error}). {remedy}") from error


def _check(drift_minutes: int, time_scale: float, slurm: bool) -> None:
    if os.name != "posix":
        raise SandboxError("The sandbox runs on Linux and macOS. On Windows, use WSL.")
    if missing := [name for name in _EXTRA_MODULES if not importlib.util.find_spec(name)]:
        raise SandboxError(
            f"The sandbox needs {', '.join(missing)}. Install hpcplane with its local extra: "
            "pip install 'hpcplane[local]', or pip install '.[local]' in a checkout."
        )
    if not 1 <= drift_minutes <= 1440:
        raise SandboxError(f"The drift interval must be 1 to 1440 minutes, not {drift_minutes}.")
    if not 0 <= time_scale <= 1:
        raise SandboxError(f"The time scale must be from 0 to 1 (AWS's pace), not {time_scale}.")
    if slurm and (why := obstacle()):
        raise SandboxError(why)


@contextlib.contextmanager
def _home_to_ourselves() -> Iterator[Path]:
    try:
        home().mkdir(parents=True, exist_ok=True)
        with processes.exclusively(home() / "sandbox.lock"):
            directory = home() / "sandbox"
            # The directory is ours to delete only if we made it.
            if any(directory.glob("*")) and not (directory / "emulators.tmp").exists():
                raise SandboxError(f"{directory} is not a sandbox. Move it, or set HPCPLANE_HOME.")
            yield directory
    except OSError as error:
        remedy = "Set HPCPLANE_HOME to a directory that you can write to."
        raise SandboxError(f"The sandbox cannot use {home()} ({error}). {remedy}") from error


def _found_in(directory: Path) -> Sandbox | None:
    try:
        if all(processes.Service(directory, name).alive() for name in (CLOUD, CONTROL)):
            return Sandbox(**json.loads((directory / STATE_FILE).read_text()))
    except (OSError, ValueError, TypeError):
        pass  # Still starting, or left by another release.
    return None


def _start(
    directory: Path, drift_minutes: int, faults: Sequence[str], time_scale: float, slurm: bool
) -> Sandbox:
    directory.mkdir(mode=0o700)
    (directory / "emulators.tmp").mkdir()
    environment = _environment(directory, time_scale)
    cloud, control = (processes.Service(directory, name) for name in (CLOUD, CONTROL))
    switches = ["--port=0", f"--time-scale={time_scale}", *(f"--fault={f}" for f in faults)]
    switches.append(f"--job-seconds={JOB_SECONDS}")
    if slurm:
        switches.append("--slurm")
        (directory / _SLURM_MARK).touch()
    cloud.start("hpcplane.sandbox.cloud.server", switches, environment)
    parameters = {
        **IDENTITIES,
        # The dummy credentials, whether they send a message or an event.
        "Administrators": f"{ACCOUNT},event:{ACCOUNT}/*",
        "AllowedAccounts": SECOND_ACCOUNT,
        "DriftMinutes": drift_minutes,
        # Outlasts the 8 s, at AWS's pace, for which the strict cloud may hide a new resource.
        "ClaimGraceSeconds": math.ceil(2 + 10 * time_scale),
        # Short, so that recovery from a killed function can be watched.
        "StepTimeoutSeconds": 15,
        "IntakeTimeoutSeconds": 15,
        "RedeliverySeconds": 15,
    }
    arguments = [f"{name}={value}" for name, value in parameters.items()]
    control.start("hpcplane.sandbox.control_plane.server", arguments, environment)

    deadline = time.monotonic() + _START_SECONDS
    while not (sandbox := _found_in(directory)):
        for service in (cloud, control):
            if not service.alive():
                last_line = service.log.read_text().strip().rpartition("\n")[2]
                cause = last_line.rpartition(".py: error: ")[2] or "it gave no reason"
                raise SandboxError(f"The sandbox's {service.name} emulator did not start: {cause}")
        if time.monotonic() > deadline:
            raise SandboxError(f"The sandbox did not start in {_START_SECONDS} s. Try again.")
        time.sleep(processes.POLL_SECONDS)
    return sandbox


def _environment(directory: Path, time_scale: float) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if search_path := os.environ.get("PYTHONPATH"):
        entries = map(os.path.abspath, search_path.split(os.pathsep))
        inherited["PYTHONPATH"] = os.pathsep.join(entries)
    return inherited | {
        "TMPDIR": str(directory / "emulators.tmp"),
        "NO_PROXY": "*",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        # Or each process reads every installed package's metadata to find them.
        "PYDANTIC_DISABLE_PLUGINS": "__all__",
        # The rest is for ministack.
        "AUTH": "true",
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "MINISTACK_ACCOUNT_ID": ACCOUNT,
        "DOCKER_HOST": f"unix://{directory}/no-docker.sock",
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        "LOG_LEVEL": "WARNING",
        "LAMBDA_ACCOUNT_CONCURRENCY": "16",  # Each is a process of about 80 MB.
        "LAMBDA_WARM_TTL_SECONDS": "120",
        # Any shorter, and steps would spend their turns, and the CPU, on polling.
        "SFN_WAIT_SCALE": str(max(time_scale, 0.02)),
    }
