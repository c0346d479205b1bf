# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Figures, the targets that they are held to, and the table that shows both."""

from dataclasses import dataclass

# None stands for a run that failed.
Figure = float | None


@dataclass(frozen=True)
class Target:
    """A bound on our figure divided by the baseline's."""

    ratio: float
    baseline: str
    at_most: bool = False
    may_fail_with_baseline: bool = False

    def __str__(self) -> str:
        return f"{'<=' if self.at_most else '>='} {self.ratio:g}x {self.baseline}"


@dataclass(frozen=True)
class Row:
    case: str
    what: str
    unit: str
    figures: dict[str, Figure]  # by contestant or baseline; one that did not run is absent
    target: Target

    @property
    def ratio(self) -> float | None:
        ours, baseline = self.figures.get("ours"), self.figures.get(self.target.baseline)
        return ours / baseline if ours is not None and baseline else None

    @property
    def verdict(self) -> str:
        baseline_failed = self.figures.get(self.target.baseline, 0) is None
        if self.figures.get("ours", 0) is None:
            return "both fail" if baseline_failed and self.target.may_fail_with_baseline else "MISSED"
        if self.ratio is None:
            return "only ours completes" if baseline_failed and "ours" in self.figures else ""
        bound = self.target.ratio
        met = self.ratio <= bound if self.target.at_most else self.ratio >= bound
        return "met" if met else "MISSED"

    def cell(self, name: str) -> str:
        if name not in self.figures:
            return "-"
        figure = self.figures[name]
        if figure is None:
            return "fails"
        return f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"


def row(case: str, what: str, unit: str, ours: Figure, baseline: float, target: Target) -> Row:
    """Our figure beside the one that its target names."""
    return Row(case, what, unit, {"ours": ours, target.baseline: baseline}, target)


def print_table(rows: list[Row], columns: list[str]) -> None:
    """Print rows in Markdown. The column "baseline" stands for each row's own."""
    lines = [["case", "of", "unit", *columns, "ratio", "target", "result"]]
    for row in rows:
        cells = [row.cell(row.target.baseline if name == "baseline" else name) for name in columns]
        ratio = "-" if row.ratio is None else f"{row.ratio:.2f}"
        lines.append([row.case, row.what, row.unit, *cells, ratio, str(row.target), row.verdict])

    widths = [max(len(cell) for cell in column) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    numeric = range(3, 4 + len(columns))
    print()
    for line in lines:
        padded = (
            cell.rjust(widths[n]) if n in numeric else cell.ljust(widths[n]) for n, cell in enumerate(line)
        )
        print(f"| {' | '.join(padded)} |")
