from pathlib import Path

from hpcplane.convert import convert
from hpcplane.convert.writing import as_yaml
from hpcplane.model.request_files import read_requests

FILES = Path(__file__).parent / "files"


def sample(name):
    return (FILES / name).read_text("utf-8")


def converted(text, name="lab.yaml", **options):
    return convert(text.encode(), name, **options)


def paths(result, kind):
    return [warning.path for warning in result.warnings if warning.kind == kind]


def to_fill(result):
    return {warning.target for warning in result.warnings if warning.kind == "fill_in"}


def error_paths(result):
    """What `validate` says of the printed request."""
    found = read_requests(as_yaml(result.requests).encode(), "request.yaml")
    return {error.path for error in found.errors}
