"""How long the functions and the commands take to start. Programs take turns, to share noise."""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import hpcplane
from benchmarks.rows import Row
from tests.performance.clusters import EXAMPLE
from tests.support.handlers import handlers

ORDER = 70
ROUNDS = 7
COLD_RUNS = 3
PACKAGE = Path(hpcplane.__file__).parent

COMMAND = (str(Path(sys.executable).with_name("hpcplane")),)
LIBRARIES = (sys.executable, "-c", "import boto3, pydantic.main")
# Both packages are lazy, and load nothing until a name is asked for.
FUNCTIONS_LIBRARIES = (
    "import boto3; from pydantic import BaseModel, Field; "
    "from aws_lambda_powertools import Logger, Metrics"
)
# Also what the first step of a create loads.
AT_WORK = """
import boto3, hpcplane.handlers.step, hpcplane.model.requests, hpcplane.providers
hpcplane.providers.load_provider("aws-batch")
services = "dynamodb stepfunctions events ec2 efs fsx iam batch service-quotas".split()
clients = [boto3.client(service) for service in services]
"""


def seconds(command):
    start = time.monotonic()
    subprocess.run(command, capture_output=True, check=True)
    return time.monotonic() - start


def quickest(commands):
    """The least time of each. Noise only ever adds."""
    rounds = [[seconds(command) for command in commands] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def resident_megabytes(code):
    # A child's ru_maxrss starts at its parent's size, so Linux is asked for the child's own.
    report = "print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", f"{code}\n{report}"], text=True)
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def compared(measure, ours, theirs, most):
    figure = f"{ours:.2f} s against {theirs:.2f} s: {ours / theirs:.2f} times"
    return Row(measure, figure, f"at most {most} times", ours / theirs <= most)


def handler_rows():
    imports = {name: f"import hpcplane.handlers.{name}" for name in handlers()}
    # Lambda freezes a process and never waits for its exit.
    programs = [
        f"{code}; import os; os._exit(0)" for code in (FUNCTIONS_LIBRARIES, *imports.values())
    ]
    alone, *times = quickest([(sys.executable, "-c", program) for program in programs])
    slowest, name = max(zip(times, imports, strict=True))
    measure = f"Import of the slowest handler, `{name}`, against boto3, pydantic and Powertools"
    yield compared(measure, slowest, alone, 1.3)
    yield Row("The same for the quickest", f"{min(times):.2f} s: {min(times) / alone:.2f} times")
    if os.path.exists("/proc/self/status"):
        imported, at_work = (
            max(map(resident_megabytes, imports.values())),
            resident_megabytes(AT_WORK),
        )
        figure = f"{imported:.0f} MB; {at_work:.0f} MB with a back end and its clients"
        yield Row("A handler's resident memory", figure, "under 200 MB", at_work < 200)


def command_rows():
    commands = [LIBRARIES, (*COMMAND, "--help"), (*COMMAND, "validate", EXAMPLE)]
    libraries, helping, validating = quickest(commands)
    yield compared(
        "`hpcplane --help`, against importing boto3 and pydantic", helping, libraries, 0.5
    )
    yield compared("`hpcplane validate`, against the same", validating, libraries, 1)
    cold = median(seconds((*COMMAND, "run", EXAMPLE)) for _ in range(COLD_RUNS))
    yield Row("`run` of the first example, cold", f"{cold:.1f} s", "under 15 s", cold < 15)


def rows():
    compileall.compile_dir(PACKAGE, quiet=1)  # As pip and the bundle do.
    yield from handler_rows()
    yield from command_rows()
