"""Request files on disk, and standard input."""

import sys
from os import PathLike, fspath

from hpcplane.model.documents import placed
from hpcplane.model.errors import invalid
from hpcplane.model.request_files import FILE_BYTES, Validation, read_requests


def read_files(*paths: str | PathLike[str]) -> Validation:
    """The requests in JSON or YAML files, in order. `-` is standard input."""
    found = Validation()
    for path in (fspath(path) for path in paths):
        name = "<stdin>" if path == "-" else path
        try:
            one = read_requests(content_of(path), name)
        except OSError as error:
            message = f"The file cannot be read: {error.strerror}. Give the path of a request file."
            one = Validation(errors=[placed(invalid("", message), file=name)])
        found.requests += one.requests
        found.errors += one.errors
    return found


def content_of(path: str) -> bytes:
    # One byte past the limit shows that a file is too large without reading it all.
    if path == "-":
        return sys.stdin.buffer.read(FILE_BYTES + 1) if sys.stdin else b""
    with open(path, "rb") as file:
        return file.read(FILE_BYTES + 1)
