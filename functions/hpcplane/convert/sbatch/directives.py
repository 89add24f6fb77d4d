"""The #SBATCH lines of a script, read as sbatch reads them."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from hpcplane.convert.source import Field
from hpcplane.model.documents import unreadable

DIRECTIVE = re.compile(r"^[ \t]*+#SBATCH(?=\s|-|$)", re.MULTILINE)

# Those of PBS, LSF and Grid Engine, and of burst buffers. sbatch reads all but Grid Engine's.
_OTHER_DIRECTIVE = re.compile(r"#(?:(?:PBS|BSUB|\$)[ \t]+-[\w-]+|(?:DW|BB|BB_LUA)(?=[ \t]))")
_ANY_DIRECTIVE = re.compile(
    rf"(?:\A#!|{DIRECTIVE.pattern}|^{_OTHER_DIRECTIVE.pattern}).*", re.MULTILINE
)
_COMMAND = re.compile(r"^[^\S\n]*+[^\s#]", re.MULTILINE)
# shlex is slow, and each option costs a warning.
MOST_CHARACTERS = 32 * 1024
_SHORT = {
    "a": "array",
    "A": "account",
    "b": "begin",
    "c": "cpus-per-task",
    "C": "constraint",
    "d": "dependency",
    "D": "chdir",
    "e": "error",
    "G": "gpus",
    "i": "input",
    "J": "job-name",
    "L": "licenses",
    "m": "distribution",
    "M": "clusters",
    "n": "ntasks",
    "N": "nodes",
    "o": "output",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
    "B": "extra-node-info",
    "F": "nodefile",
    "S": "core-spec",
}
_SHORT_FLAGS = {
    "H": "hold",
    "k": "no-kill",
    "O": "overcommit",
    "Q": "quiet",
    "s": "oversubscribe",
    "v": "verbose",
    "W": "wait",
}
_OTHER_SPELLINGS = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "cluster": "clusters"}
_WITH_VALUE = {
    *_SHORT.values(),
    *("ntasks-per-node", "ntasks-per-core", "ntasks-per-socket", "ntasks-per-gpu", "cpus-per-gpu"),
    *("mem", "mem-bind", "mem-per-cpu", "mem-per-gpu", "gres", "gres-flags", "time-min", "export"),
    *("gpus-per-node", "gpus-per-task", "gpus-per-socket", "gpu-bind", "export-file"),
    *("reservation", "open-mode", "priority", "wrap", "uid"),
}
_WITHOUT_VALUE = {*_SHORT_FLAGS.values(), "exclusive", "requeue", "no-requeue", "parsable"}


@dataclass(frozen=True)
class Script:
    # One child for each option, by its long name with the dashes.
    options: Field
    interpreter: Field
    body: Field


def read_script(text: str) -> Script:
    # Where most lines end in \n alone, a \r is a part of a command.
    if 2 * text.count("\r\n") >= text.count("\n"):
        text = text.replace("\r\n" if "\n" in text else "\r", "\n")
    root, first = Field(""), text.partition("\n")[0].strip()
    interpreter = Field("#!", 1, first[2:].strip() if first.startswith("#!") else None)
    header = text[: command.start()] if (command := _COMMAND.search(text)) else f"{text}\n"
    start = header.count("\n")
    body = Field("script", start + 1, text[len(header) :].rstrip("\n") + "\n", first_line=start + 1)
    for number, line in _directives(text):
        if number <= start and (other := _OTHER_DIRECTIVE.match(line)):
            unread = root.children[f"line {number}"] = Field(other[0], number, line)
            unread.leave("Only #SBATCH lines are read. Write it as one.")
        if not (found := DIRECTIVE.match(line)):
            continue
        if number > start or line[0] != "#":
            where = "after the first command" if number > start else "that is indented"
            name = re.search(r"-[\w-]+|$", line)
            ignored = Field((name and name[0]) or "#SBATCH", number, line)
            ignored.leave(f"Slurm itself ignores an #SBATCH line {where}.")
            root.children[f"line {number}"] = ignored
            continue
        for name_, value in _options(line[found.end() :], number):
            if earlier := root.children.pop(name_, None):
                earlier.leave(f"Line {number} gives this again, and the last one counts.")
                root.children[f"earlier {len(root.children)} {number}"] = earlier
            root.children[name_] = Field(name_, number, value)
    root.children |= {field.path: field for field in (interpreter, body) if field.word}
    return Script(root, interpreter, body)


def _directives(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is not for the shell, with its number."""
    number, counted, characters = 1, 0, 0
    for found in _ANY_DIRECTIVE.finditer(text):
        number, counted = number + text.count("\n", counted, found.start()), found.start()
        if (characters := characters + len(found[0])) > MOST_CHARACTERS:
            message = f"The #SBATCH lines have over {MOST_CHARACTERS} characters. Remove some."
            raise unreadable(message, number)
        yield number, found[0]


def _options(text: str, line: int) -> Iterator[tuple[str, str]]:
    """An option without a value has the value `true`."""
    words = _words(text, line)
    while words:
        word = words.pop(0)
        if word.lower() in ("hetjob", "packjob", ":"):
            message = "A job of several unlike parts cannot be one template. Split the script."
            raise unreadable(message, line)
        if word.startswith("--") and word[2:3] not in ("", "="):
            given, equals, value = word[2:].partition("=")
            name = _long_name(given)
        elif word[:1] == "-" and word[1:2] in _SHORT_FLAGS and len(word) == 2:
            name, equals, value = _SHORT_FLAGS[word[1]], "=", "true"
        elif word[:1] == "-" and word[1:2].isalpha():
            name, equals, value = _SHORT.get(word[1], word[1]), word[2:], word[2:]
        else:
            message = (
                "A word on this line is not an option. Write options like --time=1:00:00, with "
                "plain hyphens and no space around =, and put a value with spaces in quotes."
            )
            raise unreadable(message, line)
        if not equals:
            takes_next = words and not re.match(r"--?[A-Za-z]", words[0])
            if not takes_next and name in _WITH_VALUE:
                raise unreadable(f"--{name} has no value. Give one, or remove it.", line)
            value = words.pop(0) if takes_next and name not in _WITHOUT_VALUE else "true"
        yield f"--{name}", value


def _words(text: str, line: int) -> list[str]:
    # Spaces inside a placeholder do not end a word.
    text = re.sub(r"(?<=[= ])(<[\w -]+>|\{\{[^{}\"']+\}\})(?=\s|$)", r'"\1"', text)
    text = text.replace("\xa0", " ")  # As copied from a web page.
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        message = "A quote is not closed, or the line ends in a backslash. Fix the line."
        raise unreadable(message, line) from None


def _long_name(given: str) -> str:
    """sbatch takes any start of a name that fits one option alone."""
    fitting = [name for name in _WITH_VALUE | _WITHOUT_VALUE if name.startswith(given)]
    return _OTHER_SPELLINGS.get(given) or (fitting[0] if len(fitting) == 1 else given)
