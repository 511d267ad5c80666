"""The results as Markdown and as a chart."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from .timing import Times

DOCS = Path(__file__).parent.parent.parent / "docs"
RESULTS = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{float(f'{seconds * 1000:.3g}'):g} ms"


@dataclass
class Report:
    goals: list[str] = field(default_factory=list)
    sections: list[str] = field(default_factory=list)
    charted: dict[str, dict[str, Times]] = field(default_factory=dict)

    def goal(
        self, what: str, value: float, *, at_least: float = 0, at_most: float = float("inf"), unit: str = "times"
    ) -> None:
        bound = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
        verdict = "met" if at_least <= value <= at_most else "**short**"
        self.goals.append(f"| {what} | {bound} | {float(f'{value:.3g}'):g} {unit} | {verdict} |")
        print(self.goals[-1], flush=True)

    def table(self, title: str, header: list[str], rows: list[list[str]]) -> None:
        lines = [f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows]]
        self.sections.append("\n".join([f"### {title}", "", *lines]))
        print(self.sections[-1], flush=True)

    def latencies(self, title: str, results: dict[str, Times]) -> None:
        ordered = sorted(results.items(), key=lambda item: item[1].median)
        rows = [[name, duration(it.median), duration(it.p99), str(len(it.seconds))] for name, it in ordered]
        self.table(title, ["", "Median", "p99", "Runs"], rows)

    def write(self, machine: str) -> None:
        goals = "\n".join(["| Goal | Target | Measured | |", "|---|---|---|---|", *self.goals])
        chart = "![Median time of a block, by way of running it](performance.svg)"
        text = "\n\n".join([machine, chart, goals, *self.sections]) + "\n"
        page = DOCS / "performance.md"
        page.write_text(RESULTS.sub(lambda _: text, page.read_text()))
        self.chart().savefig(DOCS / "performance.svg", metadata={"Date": None})

    def chart(self) -> Figure:
        heights = [len(results) for results in self.charted.values()]
        figure = Figure(figsize=(8, 0.3 * sum(heights) + 1.4), layout="constrained")
        panels = figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for panel, (title, results) in zip(panels, self.charted.items(), strict=True):
            names = sorted(results, key=lambda name: -results[name].median)
            medians = [results[name].median for name in names]
            colours = ["#0b6e99" if name.startswith("fumehood") else "#a9b1b7" for name in names]
            bars = panel.barh(names, [1000 * median for median in medians], color=colours, log=True)
            panel.bar_label(bars, map(duration, medians), padding=3, fontsize=9)
            panel.set_title(title, loc="left", fontsize=11)
            panel.spines[["top", "right"]].set_visible(False)
        panels[-1].set(xlabel="median, in milliseconds, on a logarithmic scale", xlim=(0.1, 5000))
        return figure
