"""Print the table of FOLDER/results.jsonl, and write FOLDER/report.md and FOLDER/chart.png.

python -m benchmarks.report FOLDER
"""

import json
import math
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.engines import PEERS, TUNED_PEERS, can_fit
from benchmarks.suite.posteriors import FIRST
from benchmarks.suite.wider import UNRANKED, WIDER

# (engine, model) -> seed -> figures
Results = dict[tuple[str, str], dict[int, dict]]

MODELS = [*FIRST, *WIDER]
# Each engine's name, and its mark in the chart.
LOOKS = {
    "ours": ("tilde-ppl", "ko"),
    "stanli": ("stanli", "C1s"),
    "numpyro": ("NumPyro", "C2D"),
    "nutpie": ("nutpie", "C0^"),
    "stanli_dense": ("stanli, dense", "C1x"),
    "nutpie_low_rank": ("nutpie, low rank", "C0+"),
}
# Above this R-hat, the report names a fit as one whose chains disagree.
DISAGREEING = 1.1


class Measure(NamedTuple):
    key: str
    title: str
    unit: str = ""


ANSWER = Measure("answer_s", "Time to the answer", "s")
PROCESS = Measure("total_s", "The same in a new process", "s")
ESS = Measure("ess_per_s", "Least ESS per second")
STEP = Measure("us_per_step", "Cost of a leapfrog step", "µs")
MEASURES = [ANSWER, PROCESS, ESS, STEP]


class Contest(NamedTuple):
    title: str
    models: Collection[str]
    peers: Collection[str]
    measures: list[Measure]


CONTESTS = [
    Contest("Suite, best peer", FIRST, PEERS, MEASURES),
    Contest("Suite, dense and low-rank too", FIRST, PEERS | TUNED_PEERS, [ANSWER, ESS]),
    Contest("Others, stanli", [name for name in WIDER if name not in UNRANKED], PEERS, MEASURES),
]


def read_results(path: Path) -> Results:
    """Read lines that each list one engine's fits of one model. A later one replaces an earlier."""
    lines = map(json.loads, path.read_text().splitlines())
    return {(fits[0]["engine"], fits[0]["model"]): {f["seed"]: f for f in fits} for fits in lines}


def figure_of(results: Results, engine: str, model: str, key: str) -> float | None:
    """Return the median over the seeds that have a figure."""
    values = [fit[key] for fit in results.get((engine, model), {}).values() if key in fit]
    return median(values) if values else None


def gain(results: Results, model: str, measure: Measure, peers: Collection[str]) -> float | None:
    """Return how many times better we do than the best peer, or None if that is unknown.

    A fit that did not end counts against us: ours as a loss, and a peer's as taking just the limit.
    """
    if ("ours", model) not in results:
        return None
    ours = figure_of(results, "ours", model, measure.key)
    keys = [measure.key, "stopped_s"] if ours and measure.unit == "s" else [measure.key]
    theirs = [x for peer in peers for key in keys if (x := figure_of(results, peer, model, key))]
    if not theirs:
        return None
    if not ours:
        return 0.0
    return ours / max(theirs) if measure is ESS else min(theirs) / ours


def summary_rows(results: Results) -> Iterator[list[str]]:
    for title, models, peers, measures in CONTESTS:
        if len(peers) > len(PEERS) and not any(engine in TUNED_PEERS for engine, _ in results):
            continue
        for measure in measures:
            found = {model: gain(results, model, measure, peers) for model in models}
            if not (gains := {model: x for model, x in found.items() if x is not None}):
                continue
            losses = sorted((model for model in gains if gains[model] < 1), key=gains.__getitem__)
            behind = ", ".join(losses) or "none"
            if losses and measure.unit == "s" and all(map(gains.get, losses)):
                lags = (figure_of(results, "ours", m, measure.key) * (1 - gains[m]) for m in losses)
                behind += f" (by at most {max(lags):.2f} s)"
            middle, worst = (_number(f(gains.values()), 2) for f in (median, min))
            yield [title, measure.title, f"{middle}× of {len(gains)}", f"{worst}×", behind]
            title = ""


def notes(results: Results) -> Iterator[str]:
    """Name the fits that the table leaves out, or that flatter an engine."""
    engines = [engine for engine in LOOKS if any(engine == pair[0] for pair in results)]
    tests = {
        "Stopped at the limit": lambda fits: any("stopped_s" in fit for fit in fits),
        "Failed": lambda fits: any("failed" in fit for fit in fits),
        f"R-hat above {DISAGREEING}": lambda fits: (
            median([fit["max_rhat"] for fit in fits if "max_rhat" in fit] or [1]) > DISAGREEING
        ),
    }
    for title, holds in tests.items():
        parts = [
            f"{LOOKS[engine][0]} on {', '.join(models)}"
            for engine in engines
            if (models := [m for m in MODELS if holds(results.get((engine, m), {}).values())])
        ]
        if parts:
            yield f"- {title}: {'; '.join(parts)}."
    for engine in LOOKS:
        possible = [model for model in MODELS if can_fit(engine, model)]
        if missing := sum((engine, model) not in results for model in possible):
            yield f"- Not run: {LOOKS[engine][0]} on {missing} of {len(possible)}."


def detail_rows(results: Results) -> Iterator[list[str]]:
    keys = [*(measure.key for measure in MEASURES), "min_ess_bulk", "max_rhat", "divergences"]
    for model in MODELS:
        for engine, (label, _) in LOOKS.items():
            if fits := results.get((engine, model)):
                values = [figure_of(results, engine, model, key) for key in keys]
                cells = ["" if value is None else _number(value, 3) for value in values]
                yield [model, label, *cells, str(len(fits))]


def draw_chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    models = [m for m in MODELS if m not in UNRANKED and any(m == pair[1] for pair in results)]
    if not models:
        return
    figure = Figure(figsize=(10, 1.4 + 0.19 * len(models)), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, measure in zip(panels, [ANSWER, ESS, STEP], strict=True):
        for engine, (label, mark) in LOOKS.items():
            points = [figure_of(results, engine, model, measure.key) for model in models]
            if any(points):
                points = [point or math.nan for point in points]
                layer = 3 if engine == "ours" else 2
                axes.plot(points, range(len(models)), mark, label=label, ms=5, zorder=layer)
        if 0 < (first := sum(model in FIRST for model in models)) < len(models):
            axes.axhline(first - 0.5, color="gray", linewidth=0.8)
        title = ", ".join(filter(None, measure[1:]))
        better = "right" if measure is ESS else "left"
        axes.set(xscale="log", title=title, xlabel=f"{better} is better")
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    for engine, (_, mark) in LOOKS.items():
        for row, model in enumerate(models):
            if limit := figure_of(results, engine, model, "stopped_s"):
                panels[0].plot(limit, row, f"{mark[:-1]}>", fillstyle="none", label="stopped")
    panels[0].set_yticks(range(len(models)), models)
    panels[0].set_ylim(len(models) - 0.5, -0.5)
    legend = dict(zip(*panels[0].get_legend_handles_labels()[::-1], strict=True))
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7, frameon=False)
    figure.savefig(path, dpi=100)


def write_report(folder: Path) -> None:
    results = read_results(folder / "results.jsonl")
    heads = ["Posteriors, peer", "Measure", "Median gain", "Worst", "Behind on"]
    summary = "\n".join([_table(heads, summary_rows(results)), "", *notes(results)])
    heads = ["Model", "Engine", "Answer, s", "New process, s", "ESS per s", "Step, µs"]
    details = _table([*heads, "Least ESS", "R-hat", "Divergences", "Seeds"], detail_rows(results))
    (folder / "report.md").write_text(f"{summary}\n\n{details}\n", encoding="utf-8")
    draw_chart(results, folder / "chart.png")
    print(summary)


def _number(value: float, digits: int) -> str:
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def _table(heads: list[str], rows: Iterator[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [heads, *rows]]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


if __name__ == "__main__":
    write_report(Path(sys.argv[1]))
