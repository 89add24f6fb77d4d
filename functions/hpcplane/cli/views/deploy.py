"""What a deployment shows and asks. All of it goes to standard error."""

from contextlib import AbstractContextManager

from hpcplane.cli.views.output import Output
from hpcplane.deploy.bundle import MOST_BYTES, Bundle
from hpcplane.deploy.installer import Dialogue
from hpcplane.deploy.stacks import Change

_STYLES = {"add": "green", "import": "cyan", "modify": "yellow", "remove": "red"}


def described(bundle: Bundle) -> str:
    manifest = bundle.manifest
    text = (
        f"{', '.join(manifest.providers)} for {manifest.runtime} on {manifest.architecture}, "
        f"{bundle.unzipped_bytes >> 20} MB of Lambda's {MOST_BYTES >> 20}."
    )
    if manifest.bytecode:
        return text
    return f"{text} With {manifest.runtime} on the PATH it would be compiled, and start faster."


class Conversation(Dialogue):
    def __init__(self, out: Output, *, answer: bool | None) -> None:
        """If `answer` is None, the user is asked each question."""
        self._out = out
        self._answer = answer

    def busy(self, doing: str) -> AbstractContextManager[None]:
        return self._out.busy(doing)

    def built(self, made: Bundle) -> None:
        self._out.note(f"The bundle holds {described(made)}")

    def agrees(self, question: str, changes: list[Change]) -> bool:
        for change in changes:
            properties = f": {', '.join(change.properties)}" if change.properties else ""
            action = (f"  {change.action:<12}", _STYLES.get(change.action, "magenta"))
            self._out.note(action, change.resource, (f" {change.type}{properties}", "dim"))
        if self._answer is not None:
            self._out.note((question, "bold"), " Yes." if self._answer else " No: a dry run.")
            return self._answer
        return self._out.agrees(question)
