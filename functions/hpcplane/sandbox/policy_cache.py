"""Has ministack parse each policy's text once. On its own it does so twice for every call."""

from functools import lru_cache
from typing import Any

from ministack.core import iam_evaluator


def parse_policies_once() -> None:
    parse = iam_evaluator.parse_policy_document
    remembered = lru_cache(maxsize=256)(parse)

    def parse_once(document: Any) -> Any:
        return list(remembered(document)) if isinstance(document, str) else parse(document)

    iam_evaluator.parse_policy_document = parse_once
