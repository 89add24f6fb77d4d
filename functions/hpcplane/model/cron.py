"""The values that EventBridge takes in each field of a cron expression."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class _Field(NamedTuple):
    title: str
    least: int
    most: int
    names: str = ""
    # The forms that only this field has. V stands for one of its values.
    special: str = "(?!)"


_DAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
# Without the year, whose documented range EventBridge does not enforce.
_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31, special=r"\?|L(-V)?W?|VW"),
    _Field("month", 1, 12, _MONTHS),
    _Field("day of the week", 1, 7, _DAYS, r"\?|V?L|V#[1-5]"),
)


def cron_problems(schedule: str) -> Iterator[str]:
    """A sentence for each bad field of `cron(...)`. Any other text has none."""
    texts = schedule.removeprefix("cron(").removesuffix(")").split(" ")
    if not (schedule.startswith("cron(") and len(texts) == 6):
        return
    for field, text in zip(_FIELDS, texts, strict=False):
        names = field.names.split()
        values = [f"0*{number}" for number in range(field.least, field.most + 1)]
        # The guide has only three letters, but people deploy rules with THUR.
        values += (name[:end] for name in names for end in range(3, len(name) + 1))
        value = f"(?:{'|'.join(values)})"
        item = rf"(\*|V(-V)?)(/\d+)?|/\d+|{field.special}".replace("V", value)
        # An expression with # or ? stands alone.
        items = [text] if "#" in text or "?" in text else text.split(",")
        if not all(re.fullmatch(item, each, re.IGNORECASE) for each in items):
            by_name = f" or {names[0][:3]} to {names[-1][:3]}" if names else ""
            yield (
                f"EventBridge does not take this {field.title}. "
                f"Use values from {field.least} to {field.most}{by_name}."
            )
