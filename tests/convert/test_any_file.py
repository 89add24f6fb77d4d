"""What holds whatever the format."""

import copy
import json
import random
from contextlib import suppress

import pytest
import yaml

from hpcplane.convert import convert
from hpcplane.convert.passwords import without_secrets
from hpcplane.model.errors import RefusedError
from tests.convert.samples import converted, error_paths, paths, sample

CLUSTERS = ["slurm.yaml", "batch.yaml", "director.json"]


def document(name):
    return yaml.safe_load(sample(name).replace("${SUBNET}", "subnet-0123456789abcdef0"))


def slots(value, path=""):
    """Each container, key and dotted path."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key, f"{path}{key}"
        if isinstance(inner, dict | list):
            yield from slots(inner, f"{path}{key}.")


@pytest.mark.parametrize("name", CLUSTERS)
def test_an_unknown_field_anywhere_is_named_and_its_value_never_shown(name):
    cluster, added = document(name), set()
    for parent, key, path in list(slots(cluster)):
        if isinstance(parent[key], dict) and key != "labels":
            parent[key]["Novel"] = "hunter2"
            added.add(f"{path}.Novel")
    result = converted(json.dumps(cluster))
    assert added <= set(paths(result, "dropped"))
    assert "hunter2" not in repr(result)


@pytest.mark.parametrize("name", CLUSTERS)
def test_no_value_can_change_without_a_trace_in_the_request_or_a_warning(name):
    cluster = document(name)
    before = converted(json.dumps(cluster)).requests
    unseen = []
    for parent, key, path in slots(cluster):
        if isinstance(value := parent[key], dict | list):
            continue
        parent[key] = not value if isinstance(value, bool) else value + type(value)(1)
        with suppress(RefusedError):
            result = converted(json.dumps(cluster))
            if result.requests == before and path not in {w.path for w in result.warnings}:
                unseen.append(path)
        parent[key] = value
    # A compute resource's name matters only when it becomes a queue's.
    assert [path for path in unseen if not ("ComputeResources" in path and "Name" in path)] == []


@pytest.mark.parametrize("name", CLUSTERS)
def test_a_damaged_file_is_refused_or_its_errors_are_named(name):
    chance, original = random.Random(1), document(name)
    for _ in range(20):
        cluster = copy.deepcopy(original)
        parent, key, path = chance.choice(list(slots(cluster)))
        parent[key] = chance.choice([None, "", " ", 0, -1, "${X}", [], {}, [None], [[1]], {"a": 1}])
        with suppress(RefusedError):
            result = converted(json.dumps(cluster), new_network=chance.random() < 0.5)
            assert error_paths(result) <= {each.target for each in result.warnings}, path


@pytest.mark.parametrize("name", [*CLUSTERS, "solve.sbatch"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_converts_the_same(name, encoding):
    saved = sample(name).replace("\n", "\r\n").encode(encoding)
    assert convert(saved, name) == converted(sample(name), name)


@pytest.mark.parametrize(
    "line",
    [
        "export DB_PASSWORD=hunter2",
        "HF_TOKEN='hunter2 and more' ./train",
        "export PASS=hunter2",
        "SSHPASS=hunter2 sshpass -e ssh lab",
        "setenv API_KEY hunter2",
        "./load --password hunter2 --fast",
        '{"client_secret": "hunter2"}',
        "mysql -u root -phunter2 tides",
        "git clone https://me:hunter2@example.org/tides.git",
        "curl -u me:hunter2 https://example.org",
        "curl -H 'Authorization: Bearer hunter2' https://example.org",
        "https://example.org/a.sh?X-Amz-Signature=hunter2&b=1",
        "echo root:hunter2 | chpasswd",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_password_in_a_script_is_not_copied(line):
    result = converted(f"#!/bin/bash\n{line}\n", cluster="lab")
    assert "hunter2" not in repr(result)
    assert paths(result, "fill_in") == ["script"]


def test_references_to_secrets_and_harmless_look_alikes_stay():
    text = 'TOKEN=$(cat ~/t) PASSWORD="$P" MAX_TOKENS=4096 --eos-token END --password-file /p'
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[global]\n[cluster default]\nkey_name = a\n", "ParallelCluster 2"),
        ("HeadNode:\n{% if big %}\n  InstanceType: a\n", "Render it first"),
        ("AWSTemplateFormatVersion: 2010-09-09\n", "CloudFormation"),
        ("action: clean_up\ncluster: lab\n", "a request already"),
        ("HeadNode: {InstanceType: a}\n", "no SlurmQueues"),
        ("HeadNode: a\n---\nHeadNode: b\n", "several documents"),
        ("HeadNode: a\nHeadNode: b\n", "appears twice"),
        ("#!/bin/bash\n#SBATCH -N 1\n", "no command"),
        ("kind: Pod\n", "not recognised"),
        ("", "empty"),
    ],
)
def test_another_kind_of_file_is_refused_with_what_to_do(text, cause):
    with pytest.raises(RefusedError, match=cause) as refusal:
        converted(text)
    assert refusal.value.error.file == "lab.yaml"
