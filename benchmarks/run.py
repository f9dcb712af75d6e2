"""Time each engine on each posterior, and write the report.

    python -m benchmarks.run --data FOLDER

Every fit is a new process on one core. The fits that matter most come first. Results are appended
to OUT/results.jsonl as they come, and a fit that is there already is not run again.
"""

import argparse
import compileall
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from queue import Queue

from benchmarks.engines import ENGINES, INSTALLED_CACHE, TUNED_PEERS, can_fit, is_installed
from benchmarks.measure import LONG
from benchmarks.report import MODELS, read_results, write_report
from samplers.kernel.cache import cache_folder

ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
}


def measure(engine: str, model: str, seeds: list[int], limit: float) -> list[dict]:
    """Return the figures for each seed that a new process fitted.

    A fit that reaches the limit has only that, as `stopped_s`, and one that raises has `failed`.
    """
    command = [sys.executable, "-m", "benchmarks.measure", engine, model, limit, *seeds]
    with tempfile.TemporaryDirectory() as scratch:  # A stopped process leaves its files behind.
        environment = os.environ | ONE_THREAD | {"TMPDIR": scratch}
        process = subprocess.run(
            list(map(str, command)), cwd=ROOT, env=environment, capture_output=True, text=True
        )
    results = [json.loads(line) for line in process.stdout.splitlines() if line.startswith("{")]
    if process.returncode:
        head = {"engine": engine, "model": model, "seed": seeds[min(len(results), len(seeds) - 1)]}
        if process.returncode == -signal.SIGALRM:
            results.append(head | {"stopped_s": limit})
        else:
            results.append(head | {"failed": process.stderr[-1000:] or str(process.returncode)})
    return results


def fit(engine: str, model: str, seeds: list[int], limit: float) -> list[dict]:
    """Return the figures for as many seeds as are quick. Each of ours is a process's first fit."""
    if engine != "ours":
        return measure(engine, model, seeds, limit)
    results: list[dict] = []
    for seed in seeds:
        results += measure(engine, model, [seed], limit)
        if results[-1].get("sample_s", math.inf) > LONG:
            break
    return results


def describe(result: dict) -> str:
    head = f"{result['model']:21} {result['engine']:16} seed {result['seed']}"
    if "failed" in result:
        return f"{head} failed:\n{result['failed']}"
    if "stopped_s" in result:
        return f"{head} stopped at {result['stopped_s']:g} s"
    rates = f"{result['ess_per_s']:10.1f} ESS/s {result['us_per_step']:8.2f} µs/step"
    return f"{head} {result['answer_s']:8.2f} s {rates}"


def pending(arguments: argparse.Namespace, path: Path) -> list[tuple[str, str]]:
    """Return the engines and models still to fit: all at default settings, and then the rest."""
    known = {} if arguments.redo else read_results(path)
    done = {pair for pair, fits in known.items() if not any("failed" in f for f in fits.values())}
    pairs = [(engine, model) for model, engine in product(arguments.models, arguments.engines)]
    wanted = [pair for pair in pairs if can_fit(*pair) and pair not in done]
    return sorted(wanted, key=lambda pair: pair[0] in TUNED_PEERS)


def run_suite(arguments: argparse.Namespace) -> bool:
    """Return whether any fit failed."""
    last_start = time.monotonic() + 60 * arguments.minutes - arguments.limit
    for package in ("ppl", "distributions", "samplers", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    measure("ours", "eight_schools", [0], 600)  # This builds the sampler, once for each install.
    os.environ[INSTALLED_CACHE] = str(cache_folder())

    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.jsonl"
    path.touch()
    idle: Queue[int] = Queue()
    for core in arguments.cores:
        idle.put(core)

    def hold_a_core() -> None:
        if hasattr(os, "sched_setaffinity"):  # It holds this thread, and its children.
            os.sched_setaffinity(0, {idle.get()})

    def record(pair: tuple[str, str]) -> list[dict]:
        if time.monotonic() > last_start:
            return []
        results = fit(*pair, arguments.seeds, arguments.limit)
        with path.open("a") as file:
            file.write(json.dumps(results) + "\n")
        print("".join(describe(result) + "\n" for result in results), end="", flush=True)
        return results

    with ThreadPoolExecutor(len(arguments.cores), initializer=hold_a_core) as pool:
        fitted = list(pool.map(record, pending(arguments, path)))
    write_report(arguments.out)
    return any("failed" in result for results in fitted for result in results)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add, installed = parser.add_argument, list(filter(is_installed, ENGINES))
    add("--data", default=os.environ.get("POSTERIORDB"), help="posteriordb's folder of data")
    add("--engines", nargs="+", choices=ENGINES, default=installed)
    add("--models", nargs="+", choices=MODELS, default=MODELS, metavar="MODEL")
    add("--seeds", nargs="+", type=int, default=[1, 2, 3])
    add("--limit", type=float, default=100, help="seconds before a fit is stopped")
    add("--minutes", type=float, default=math.inf, help="start no fit that may end after this")
    add("--cores", nargs="+", type=int, default=[0], help="one fit at a time runs on each")
    add("--redo", action="store_true", help="replace fits already recorded")
    add("--out", type=Path, default=ROOT / "build" / "benchmark")
    arguments = parser.parse_args()
    if arguments.data:
        os.environ["POSTERIORDB"] = str(Path(arguments.data).resolve())
    elif arguments.models != ["eight_schools"]:
        parser.error("give --data: posterior_database/data/data in a clone of posteriordb")
    return int(run_suite(arguments))


if __name__ == "__main__":
    sys.exit(main())
