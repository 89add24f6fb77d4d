"""A row of the performance table.

Each module of benchmarks/measures/ has `ORDER`, its place in the table, and `rows()`, which
measures and yields rows. `python -m benchmarks.table` finds the modules by itself.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    measure: str
    figure: str
    target: str = ""
    # None where the figure only informs.
    held: bool | None = None

    @property
    def verdict(self) -> str:
        return {True: "held", False: "**missed**", None: ""}[self.held]

    def markdown(self) -> str:
        return f"| {self.measure} | {self.figure} | {self.target} | {self.verdict} |"
