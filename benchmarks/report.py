"""Turn FOLDER/results.jsonl into FOLDER/report.md and FOLDER/chart.png.

python -m benchmarks.report FOLDER
"""

import json
import sys
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.engines import OURS, PEERS
from benchmarks.suite.posteriors import NAMES

# (engine, model) -> seed -> figures
Results = dict[tuple[str, str], dict[int, dict]]

LABELS = {
    "ours": "tilde-ppl",
    "ours_no_rewrites": "tilde-ppl, no data rewrites",
    "stan": "Stan",
    "nutpie": "nutpie",
    "numpyro": "NumPyro",
    "nutpie_low_rank": "nutpie, low rank",
}


class Measure(NamedTuple):
    key: str
    title: str
    more_is_better: bool = False


HEADLINES = [
    Measure("total_s", "Time to the answer, s"),
    Measure("ess_per_s", "Least bulk ESS per second", more_is_better=True),
    Measure("us_per_step", "One leapfrog step, µs"),
]
COMPILATION = Measure("compile_s", "Compilation, s")


def read_results(path: Path) -> Results:
    """Read JSON lines. A later line replaces an earlier one of the same fit."""
    results: Results = {}
    for line in path.read_text().splitlines():
        fit = json.loads(line)
        results.setdefault((fit["engine"], fit["model"]), {})[fit["seed"]] = fit
    return results


def medians(results: Results, model: str, key: str) -> dict[str, float]:
    """Return each engine's median over seeds."""
    return {
        engine: median(fit[key] for fit in results[engine, model].values())
        for engine in LABELS
        if (engine, model) in results
    }


def gains(values: dict[str, float], measure: Measure) -> dict[str, float]:
    """Return how many times better we do than the best peer at its default settings."""
    peers = [values[engine] for engine in PEERS if engine in values]
    return {
        engine: values[engine] / max(peers)
        if measure.more_is_better
        else min(peers) / values[engine]
        for engine in OURS
        if engine in values and peers
    }


def measure_table(results: Results, measure: Measure) -> str:
    engines, models = _present(results)
    ours = [engine for engine in engines if engine in OURS]
    rows, all_gains = [], []
    for model in models:
        values = medians(results, model, measure.key)
        gain = gains(values, measure)
        all_gains.append(gain)
        cells = [_number(values[engine]) if engine in values else "" for engine in engines]
        rows.append([model, *cells, *(_gain(gain.get(engine)) for engine in ours)])
    columns = [[gain[engine] for gain in all_gains if engine in gain] for engine in ours]
    means = [_gain(geometric_mean(column) if column else None) for column in columns]
    rows.append(["Geometric mean", *[""] * len(engines), *means])
    gain_titles = [LABELS[engine].replace(LABELS["ours"], "Gain") for engine in ours]
    return _table(measure.title, [*map(LABELS.get, engines), *gain_titles], rows)


def health_table(results: Results) -> str:
    def cell(fits: dict[int, dict] | None) -> str:
        if not fits:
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
    figure = Figure(figsize=(11, 1.6 + 0.32 * len(models)), layout="constrained")
    styles = dict(zip(LABELS, ["ko", "k+", "C3s", "C0^", "C2D", "C9v"], strict=True))
    for axes, measure in zip(figure.subplots(1, 3, sharey=True), HEADLINES, strict=True):
        values = [medians(results, model, measure.key) for model in models]
        for engine in engines:
            points = [value.get(engine, float("nan")) for value in values]
            axes.plot(points, models, styles[engine], label=LABELS[engine], alpha=0.8)
        better = "right" if measure.more_is_better else "left"
        axes.set(xscale="log", title=measure.title, xlabel=f"{better} is better")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
    axes.set_ylim(len(models) - 0.5, -0.5)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(engines), frameon=False)
    figure.savefig(path, dpi=110)


def write_report(folder: Path) -> None:
    results = read_results(folder / "results.jsonl")
    if not results:
        return
    parts = [
        "Figures are medians over seeds. A gain is against the best of Stan, nutpie and NumPyro "
        "at their default settings, and a loss is in bold.",
        "![The three measures for each model and engine](chart.png)",
        *(measure_table(results, measure) for measure in [*HEADLINES, COMPILATION]),
        health_table(results),
    ]
    (folder / "report.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    draw_chart(results, folder / "chart.png")
    print(f"Wrote {folder / 'report.md'}")


def _present(results: Results) -> tuple[list[str], list[str]]:
    engines, models = zip(*results, strict=True)
    return [name for name in LABELS if name in engines], [name for name in NAMES if name in models]


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _gain(gain: float | None) -> str:
    if gain is None:
        return ""
    return f"{_number(gain)}×" if gain >= 1 else f"**{_number(gain)}×**"


def _table(title: str, columns: list, rows: list[list[str]]) -> str:
    lines = [["Model", *columns], ["---", *["---:"] * len(columns)], *rows]
    return f"### {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    write_report(Path(sys.argv[1]))
