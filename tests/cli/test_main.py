import io
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from hpcplane import __version__
from hpcplane.cli.arguments import parsers_under as parsers
from hpcplane.cli.main import build_parser
from hpcplane.sandbox.local import Sandbox


@pytest.mark.parametrize("parser", list(parsers(build_parser())), ids=lambda parser: parser.prog)
def test_each_help_fits_80_columns_and_has_examples_that_parse(parser, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = parser.format_help()
    assert max(map(len, text.splitlines())) <= 80
    examples = re.findall(r"^  hpcplane ([^>|\n]+)", text, re.MULTILINE)
    assert examples
    for example in examples:
        assert callable(build_parser().parse_command_line(shlex.split(example)).run)


def test_the_manual_names_every_command():
    manual = Path("docs/reference/cli.md").read_text()
    commands = [p.prog.partition(" ")[2] for p in parsers(build_parser()) if p.get_default("run")]
    assert [command for command in commands if f"`{command}" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["submit", "--help"], {"pydantic", "botocore", "rich"}),
        (["validate", "events/minimal.json"], {"botocore"}),
    ],
)
def test_quick_commands_leave_slow_libraries_unimported(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "hpcplane", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "hpcplane.cli.main" in imported
    assert not imported & unwanted


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "hpcplane", "validate", "--json", "events/minimal.json"]
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (1, b"")


def test_version(hpcplane):
    assert hpcplane("--version").out == f"hpcplane {__version__}\n"


def test_validate_reads_standard_input_and_adds_no_key(hpcplane, monkeypatch):
    content = "action: DeleteCluster\r\ncluster: lab\r\n".encode("utf-16")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    ran = hpcplane("--json", "validate", "-")
    request = {"action": "delete_cluster", "cluster": "lab"}
    assert (ran.code, ran.json) == (0, {"valid": True, "requests": [request], "errors": []})


def test_validate_reports_the_errors_of_every_file(hpcplane, tmp_path):
    bad = tmp_path / "bad.yaml"
    bad.write_text("action: add_queue\ncluster: lab\nname: a\nqueue:\n  max_node: 1\n")
    ran = hpcplane("validate", bad, "absent.json", "events", "--json")
    assert (ran.code, ran.json["valid"]) == (2, False)
    assert [error["file"] for error in ran.json["errors"]] == [str(bad), "absent.json", "events"]
    assert f"{bad}:5: queue.max_node: Unknown field. Did you mean max_nodes?" in ran.err


@pytest.mark.parametrize(
    ("arguments", "reason", "advice"),
    [
        ("", "USAGE", "hpcplane --help"),
        ("sumbit a.json", "USAGE", "Did you mean submit?"),
        ("local dwon", "USAGE", "not a command. See `hpcplane local --help`"),
        ("cancle a", "USAGE", "not a command. See `hpcplane --help`"),
        ("list --password=hunter2", "USAGE", "arguments: --password. See"),
        ("local up --fault bogus=1", "USAGE", "bogus"),
        ("get", "USAGE", "hpcplane get --help"),
        ("list --stack ''", "USAGE", "the name is empty"),
        ("list --timeout 1:30", "USAGE", "Add units"),
        ("--stack real run events/minimal.json", "USAGE", "use `submit`"),
        ("run absent.json", "INVALID_REQUEST", "absent.json"),
        ("schema nothing", "INVALID_REQUEST", "operation-state-change"),
        ("list", "NO_STACK", "hpcplane local up"),
    ],
)
def test_wrong_usage_exits_2_with_one_json_error(hpcplane, arguments, reason, advice):
    ran = hpcplane(*shlex.split(arguments), "--json")
    assert (ran.code, ran.json["error"]["reason"]) == (2, reason)
    assert advice in ran.err


@pytest.fixture
def dead_endpoint(monkeypatch):
    """A port of our own on which nothing listens."""
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_an_unreachable_stack_exits_1(hpcplane, monkeypatch, dead_endpoint):
    sandbox = Sandbox(dead_endpoint, dead_endpoint, "us-east-1", "", "", "hpcplane")
    monkeypatch.setattr("hpcplane.sandbox.local.running", lambda: sandbox)
    ran = hpcplane("list", "--json")
    assert (ran.code, ran.json["error"]["reason"]) == (1, "UNREACHABLE")


def test_missing_credentials_exit_1_with_a_remedy(hpcplane, monkeypatch, dead_endpoint):
    monkeypatch.setenv("AWS_ENDPOINT_URL", dead_endpoint)
    monkeypatch.setenv("BOTO_CONFIG", os.devnull)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    ran = hpcplane("--stack", "hpcplane", "list", "--json")
    assert (ran.code, ran.json["error"]["reason"]) == (1, "ACCESS_DENIED")
    assert "AWS_PROFILE" in ran.err


def test_stopping_a_sandbox_that_is_not_running_succeeds(hpcplane):
    ran = hpcplane("local", "down")
    assert (ran.code, ran.out) == (0, "No sandbox was running.\n")
