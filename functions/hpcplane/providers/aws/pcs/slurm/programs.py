"""The node's programs as SSM takes them: a read-only document, and a shell command for changes.

A request travels packed as Base64, so no text of a user's is read by a shell, or by SSM, which
would put a parameter's value in place of `{{ssm:name}}`.
"""

import json
from functools import cache
from importlib.resources import files

from hpcplane.model.base import Json
from hpcplane.providers.aws.pcs.slurm.node.reading import pack

DOCUMENT_PREFIX = "hpcplane-slurm-read-"
SHELL_DOCUMENT = "AWS-RunShellScript"
# A Slurm that needs longer is in trouble, and the command is sent again.
RUN_SECONDS = 60
# SSM takes about 97 KB for a command with its parameters, and the program needs a fifth of that.
LONGEST_REQUEST = 64_000


def document_name(cluster_id: str) -> str:
    return DOCUMENT_PREFIX + cluster_id


@cache
def document() -> str:
    step = {"runCommand": _script("{{ request }}", "reading"), "timeoutSeconds": str(RUN_SECONDS)}
    return json.dumps(
        {
            "schemaVersion": "2.2",
            "description": "Lets hpcplane read Slurm's jobs and accounts, and nothing else.",
            "parameters": {"request": {"type": "String", "allowedPattern": "^[A-Za-z0-9+/=]+$"}},
            "mainSteps": [{"action": "aws:runShellScript", "name": "read", "inputs": step}],
        }
    )


def shell_parameters(request: Json, *, changes: bool) -> Json:
    modules = ("reading", "writing") if changes else ("reading",)
    return {"commands": _script(pack(request), *modules), "executionTimeout": [str(RUN_SECONDS)]}


def _script(packed: str, *modules: str) -> list[str]:
    # On standard input, the request stays out of the node's list of processes.
    call = f'serve({"CHANGES" if "writing" in modules else "QUESTIONS"}, "{packed}")'
    return ["exec python3 -I - <<'HPCPLANE'", *map(_source, modules), call, "HPCPLANE"]


@cache
def _source(module: str) -> str:
    """Every bundle keeps these modules as source: see `deploy.bundle`."""
    return files(f"{__package__}.node").joinpath(f"{module}.py").read_text(encoding="ascii")
