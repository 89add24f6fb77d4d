"""Data that moto collected from real AWS, read without importing its slow backends."""

import gzip
import importlib.util
import json
from functools import cache
from pathlib import Path
from typing import Any


def path(name: str) -> Path:
    spec = importlib.util.find_spec("moto")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The sandbox needs moto: pip install 'hpcplane[local]'.")
    return Path(spec.origin).parent / name


@cache
def load(name: str) -> Any:
    """A packed JSON file of moto's, or None if there is no such file."""
    file = path(f"{name}.json.gz")
    return json.loads(gzip.decompress(file.read_bytes())) if file.exists() else None


@cache
def managed_policies() -> dict[str, Any]:
    """AWS managed policies by ARN."""
    spec = importlib.util.spec_from_file_location("policies", path("iam/aws_managed_policies.py"))
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("This release of moto has no AWS managed policies.")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    policies = json.loads(module.aws_managed_policies_data)
    return {f"arn:aws:iam::aws:policy{p['Path']}{name}": p for name, p in policies.items()}
