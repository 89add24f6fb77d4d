"""What must stay out of a start. benchmarks/measures/startup.py has the seconds."""

import json
import subprocess
import sys

import pytest

from tests.support.handlers import handlers

_REPORT = """
import json, sys
def built(model):
    own = model.__module__.startswith("hpcplane.model") and model.__pydantic_complete__
    return [model.__name__] * own + [name for sub in model.__subclasses__() for name in built(sub)]
pydantic = sys.modules.get("pydantic.main")
print(json.dumps([list(sys.modules), built(pydantic.BaseModel) if pydantic else []]))
"""


def after(code):
    """The modules that are loaded, and the models whose validators are built."""
    output = subprocess.check_output([sys.executable, "-c", code + _REPORT], text=True)
    return json.loads(output.splitlines()[-1])


def command(*arguments):
    return (
        "import contextlib\nfrom hpcplane.cli.main import execute\n"
        f"with contextlib.suppress(SystemExit): assert execute({arguments}) == 0"
    )


def among(modules, *packages):
    return [name for name in modules if name.startswith(packages)]


def test_help_loads_no_library_and_no_model():
    modules, _ = after(command("--help"))
    assert "hpcplane.cli.commands.validate" in modules
    assert not among(modules, "boto", "pydantic", "rich", "yaml", "hpcplane.model")


def test_validate_loads_only_what_its_file_needs():
    modules, built = after(command("validate", "events/create-cluster.json"))
    assert "hpcplane.model.backends.aws.batch.rules" in modules
    assert not among(modules, "boto", "yaml", "hpcplane.store", "hpcplane.engine")
    assert not among(
        modules, "hpcplane.model.backends.alibaba", "hpcplane.model.backends.google.rules"
    )
    assert among(modules, "hpcplane.cli.commands.") == ["hpcplane.cli.commands.validate"]
    assert built == ["CreateCluster"]


@pytest.fixture(scope="module")
def all_handlers():
    assert {"intake", "step", "finish"} <= set(handlers())
    return after("".join(f"import hpcplane.handlers.{name}\n" for name in handlers()))


def test_no_handler_loads_a_back_end_or_what_only_users_need(all_handlers):
    modules, _ = all_handlers
    assert not among(modules, "yaml", "rich", "alibabacloud", "google.", "requests", "aiohttp")
    assert not among(modules, *(f"hpcplane.providers.{each}" for each in ("alibaba", "google")))
    assert not among(modules, *(f"hpcplane.providers.aws.{each}" for each in ("batch", "pcs")))
    assert not among(modules, "hpcplane.model.descriptions")


def test_no_handler_builds_a_validator_as_it_is_imported(all_handlers):
    assert all_handlers[1] == []


def test_no_model_reads_its_source_as_it_is_defined():
    from hpcplane.model.base import Input, Stored

    assert not any(base.model_config.get("use_attribute_docstrings") for base in (Input, Stored))
