"""Turn FOLDER/results.jsonl into FOLDER/report.md and FOLDER/chart.png.

python -m benchmarks.report FOLDER
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.engines import PEERS, TUNED_PEERS
from benchmarks.suite.posteriors import FIRST, NAMES
from benchmarks.suite.wider import WIDER

# (engine, model) -> seed -> figures
Results = dict[tuple[str, str], dict[int, dict]]

LABELS = {
    "ours": "tilde-ppl",
    "ours_no_rewrites": "tilde-ppl, no data rewrites",
    "stanli": "stanli",
    "stan": "Stan",
    "nutpie": "nutpie",
    "numpyro": "NumPyro",
    "stanli_dense": "stanli, dense",
    "nutpie_low_rank": "nutpie, low rank",
}


class Measure(NamedTuple):
    key: str
    title: str
    more_is_better: bool = False


HEADLINES = [
    Measure("answer_s", "Time to the answer, imports paid, s"),
    Measure("total_s", "The same in a new process, s"),
    Measure("ess_per_s", "Least bulk ESS per second", more_is_better=True),
    Measure("us_per_step", "One leapfrog step, µs"),
]
COMPILATION = Measure("compile_s", "Compilation, s")
GROUPS = {"The first eleven": FIRST, "Thirty more": list(WIDER)}


def read_results(path: Path) -> Results:
    """Read JSON lines. A later line replaces an earlier one of the same fit."""
    results: Results = {}
    for line in path.read_text().splitlines():
        fit = json.loads(line)
        results.setdefault((fit["engine"], fit["model"]), {})[fit["seed"]] = fit
    return results


def medians(results: Results, model: str, key: str) -> dict[str, float]:
    """Return each engine's median over the seeds that it finished."""
    values = {
        engine: [fit[key] for fit in results.get((engine, model), {}).values() if key in fit]
        for engine in LABELS
    }
    return {engine: median(found) for engine, found in values.items() if found}


def gain(
    results: Results, model: str, measure: Measure, peers: Iterable[str] = PEERS
) -> float | None:
    """Return how many times better we do than the best peer, or None if that is unknown.

    Stopped fits count against us: ours as a loss, and a peer's as taking just the limit.
    """
    values, stops = medians(results, model, measure.key), medians(results, model, "stopped_s")
    ours, theirs = values.get("ours"), [values[peer] for peer in peers if peer in values]
    if ours and theirs:
        return ours / max(theirs) if measure.more_is_better else min(theirs) / ours
    if measure.key == "us_per_step":
        return None
    if theirs and "ours" in stops:
        return 0.0
    limits = [stops[peer] for peer in peers if peer in stops]
    return min(limits) / ours if ours and limits and not measure.more_is_better else None


def summary_table(results: Results) -> str:
    """Give the median gain of each group, with the number of posteriors on which we lose."""
    columns = {title: (names, PEERS) for title, names in GROUPS.items()}
    if any(engine in TUNED_PEERS for engine, _ in results):
        columns["The first eleven, dense and low-rank peers too"] = FIRST, PEERS | TUNED_PEERS

    def cell(measure: Measure, names: list[str], peers: Iterable[str]) -> str:
        found = [g for name in names if (g := gain(results, name, measure, peers)) is not None]
        losses = sum(value < 1 for value in found)
        return f"{_gain(median(found))}, behind on {losses} of {len(found)}" if found else ""

    rows = [[m.title, *(cell(m, *column) for column in columns.values())] for m in HEADLINES]
    return _table("Median gain over the best peer", list(columns), rows, "Measure")


def measure_table(results: Results, measure: Measure) -> str:
    engines, models = _present(results)
    rows = []
    for model in models:
        cells = dict.fromkeys(medians(results, model, "stopped_s"), "stopped")
        cells |= {e: _number(v) for e, v in medians(results, model, measure.key).items()}
        rows.append(
            [model, *(cells.get(e, "") for e in engines), _gain(gain(results, model, measure))]
        )
    return _table(measure.title, [*map(LABELS.get, engines), "Gain"], rows)


def health_table(results: Results) -> str:
    def cell(fits: dict[int, dict] | None) -> str:
        if not fits or any("stopped_s" in fit for fit in fits.values()):
            return ""
        ess = median(fit["min_ess_bulk"] for fit in fits.values())
        rhat = max(fit["max_rhat"] for fit in fits.values())
        divergences = max(fit["divergences"] for fit in fits.values())
        return f"{ess:.0f} / {rhat:.2f} / {divergences} ({len(fits)})"

    engines, models = _present(results)
    rows = [
        [model, *(cell(results.get((engine, model))) for engine in engines)] for model in models
    ]
    title = "Median least ESS / worst R-hat / most divergences (seeds)"
    return _table(title, [LABELS[engine] for engine in engines], rows)


def draw_chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    engines, models = _present(results)
    figure = Figure(figsize=(11, 1.4 + 0.19 * len(models)), layout="constrained")
    styles = dict(zip(LABELS, ["ko", "k+", "C1P", "C3s", "C0^", "C2D", "C1x", "C9v"], strict=True))
    charted = [measure for measure in HEADLINES if measure.key != "total_s"]
    for axes, measure in zip(figure.subplots(1, 3, sharey=True), charted, strict=True):
        values = [medians(results, model, measure.key) for model in models]
        for engine in engines:
            points = [value.get(engine, float("nan")) for value in values]
            axes.plot(points, range(len(models)), styles[engine], label=LABELS[engine], alpha=0.8)
        better = "right" if measure.more_is_better else "left"
        axes.set(xscale="log", title=measure.title, xlabel=f"{better} is better")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    axes.set_yticks(range(len(models)), models)
    axes.set_ylim(len(models) - 0.5, -0.5)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(engines), frameon=False)
    figure.savefig(path, dpi=110)


def write_report(folder: Path) -> None:
    results = read_results(folder / "results.jsonl")
    if not results:
        return
    parts = [
        "Figures are medians over seeds. A gain is against the best peer at its default "
        "settings, and a loss is in bold. Stopped fits count against us: ours as a loss, and a "
        "peer's as taking just the limit.",
        summary_table(results),
        "![The three measures for each model and engine](chart.png)",
        *(measure_table(results, measure) for measure in [*HEADLINES, COMPILATION]),
        health_table(results),
    ]
    (folder / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    draw_chart(results, folder / "chart.png")
    print(summary_table(results))
    print(f"Wrote {folder / 'report.md'}")


def _present(results: Results) -> tuple[list[str], list[str]]:
    engines, models = zip(*results, strict=True)
    return [name for name in LABELS if name in engines], [
        name for name in [*NAMES, *WIDER] if name in models
    ]


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _gain(gain: float | None) -> str:
    if gain is None:
        return ""
    return f"{_number(gain)}×" if gain >= 1 else f"**{_number(gain)}×**"


def _table(title: str, columns: list, rows: list[list[str]], head: str = "Model") -> str:
    lines = [[head, *columns], ["---", *["---:"] * len(columns)], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    write_report(Path(sys.argv[1]))
