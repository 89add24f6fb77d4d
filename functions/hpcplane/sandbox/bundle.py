"""The shipped template and the files that it names, as `sam package` would upload them."""

import io
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samtranslator.yaml_helper import yaml_parse

PACKAGE = Path(__file__).parent.parent
_NOT_IN_FUNCTIONS = frozenset({"cli", "client", "client.py", "convert", "sandbox"})
_NOT_CODE = frozenset({"infra", "statemachines"})


def shipped_template() -> dict[str, Any]:
    template: dict[str, Any] = yaml_parse((PACKAGE / "infra" / "template.yaml").read_text("utf-8"))
    return template


def packaged_template(upload: Callable[[str, bytes], str]) -> dict[str, Any]:
    """The template with each local path replaced by the address that `upload` gives its file."""
    template = shipped_template()
    template["Globals"]["Function"]["CodeUri"] = upload("functions.zip", functions_zip())
    for resource in template["Resources"].values():
        properties = resource.get("Properties", {})
        if path := properties.get("DefinitionUri"):
            definition = PACKAGE / path.removeprefix("../")
            properties["DefinitionUri"] = upload(definition.name, definition.read_bytes())
    return template


def functions_zip() -> bytes:
    """Our own code, compiled, since every worker unpacks a copy. Libraries come from the host."""
    left_out = _NOT_IN_FUNCTIONS | _NOT_CODE

    def wanted(path: str | Path) -> bool:
        return left_out.isdisjoint(Path(path).relative_to(PACKAGE).parts[:1])

    buffer = io.BytesIO()
    with zipfile.PyZipFile(buffer, "w") as archive:
        archive.writepy(str(PACKAGE), filterfunc=wanted)
        for file in PACKAGE.rglob("*"):
            if file.is_file() and file.suffix not in (".py", ".pyc") and wanted(file):
                archive.write(file, file.relative_to(PACKAGE.parent))
    return buffer.getvalue()
