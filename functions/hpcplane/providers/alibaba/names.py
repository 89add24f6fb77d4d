"""Other people's names as the keys of an imported spec."""

import re
from collections.abc import Collection


def spec_key(name: str, noun: str, taken: Collection[str]) -> str:
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower())[:50].strip("-")
    plain = plain if plain[:1].isalpha() else f"{noun}-{plain}".rstrip("-")
    tries = (plain, *(f"{plain}-{number}" for number in range(2, len(taken) + 2)))
    return next(key for key in tries if key not in taken)
