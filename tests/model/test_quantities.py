"""Times, sizes and arrays: what is written on purpose reads back, and anything else is refused."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcplane.model.arrays import MOST_INDEXES, parse_array
from hpcplane.model.sizes import parse_mib
from hpcplane.model.times import parse_duration

FUZZ = settings(max_examples=40, derandomize=True, deadline=None, database=None)
SCRAPS = [*"0159.,:-% \n_e+mMhdGBb\u0663\u212a\xa0", "iB", "min", "9" * 12, "inf"]


@FUZZ
@given(st.integers(0, 3000), st.integers(0, 23), st.integers(0, 59), st.integers(1, 59))
def test_every_way_of_writing_a_duration_gives_its_seconds(d, h, m, s):
    forms = (
        f"{d}-{h:02}:{m:02}:{s:02}",
        f"{d * 24 + h}:{m:02}:{s:02}",
        f"{d}D{h}H{m}M{s}S",
        f" {d} days {h} hours {m} min {s} sec ",
    )
    assert set(map(parse_duration, forms)) == {((d * 24 + h) * 60 + m) * 60 + s}


@FUZZ
@given(st.integers(1, 65_536), st.sampled_from(["G", "GB", "GiB", " GB", "g", "gb", "Gi"]))
def test_every_way_of_writing_a_size_gives_its_mebibytes(gib, unit):
    assert parse_mib(f"{gib}{unit}") == parse_mib(f"{gib * 1024}MiB") == gib * 1024


@FUZZ
@given(st.integers(0, 999), st.integers(0, 999), st.integers(1, 50), st.integers(2000, 9999))
def test_an_array_holds_the_indexes_that_slurm_would_run(first, span, step, other):
    runs = parse_array(f"{first}-{first + span}:{step}, {other}")
    wanted = [n for n in range(first, first + span + 1) if (n - first) % step == 0]
    assert [index for run in runs for index in run] == [*wanted, other]


@settings(FUZZ, max_examples=150)
@given(st.lists(st.sampled_from(SCRAPS), max_size=6).map("".join))
def test_scraps_are_refused_or_are_in_range(text):
    with suppress(ValueError):
        assert 1 <= parse_duration(text) <= 3650 * 86_400
    with suppress(ValueError):
        assert 1 <= parse_mib(text) <= 64 * 1024**2
    with suppress(ValueError):
        assert 1 <= sum(map(len, parse_array(text))) <= MOST_INDEXES


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_duration, "12:30"),
        (parse_duration, "90"),
        (parse_duration, "6M"),  # A cluster that expires in six months must not go in six minutes.
        (parse_mib, "4096"),
        (parse_mib, "4Gb"),
    ],
)
def test_what_has_two_readings_is_refused(parse, text):
    with pytest.raises(ValueError, match="ambiguous"):
        parse(text)
