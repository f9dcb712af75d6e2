"""Time each engine on each suite model and write the report.

    python -m benchmarks.run --data FOLDER

Every fit is a new process on one core, and is stopped at --limit.
Results are appended to OUT/results.jsonl as they come,
and a fit that is already there is not run again: remove the file, or pass --redo, to start anew.
"""

import argparse
import compileall
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from queue import Queue

from benchmarks.engines import ENGINES, INSTALLED_CACHE, OURS, can_fit, is_installed
from benchmarks.report import read_results, write_report
from benchmarks.suite.posteriors import NAMES
from benchmarks.suite.wider import WIDER
from samplers.kernel.cache import cache_folder

ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
}
# Time beyond the limit for a process to start, read its data and score its draws.
START_UP_SECONDS = 5
MODELS = [*NAMES, *WIDER]
# Each prints its tables.
OTHERS = ("scaling", "idioms", "workflow", "tails")


def measure(
    engine: str, model: str, seeds: list[int], arguments: argparse.Namespace, core: int | None
) -> list[dict]:
    """Return the figures for each seed that a new process fitted; none if it failed.

    A fit that reaches the limit has only that, as `stopped_s`.
    """
    words = map(str, [engine, model, arguments.chains, arguments.short, *seeds])
    command = [sys.executable, "-m", "benchmarks.measure", *words]
    try:
        with one_core(core):
            process = subprocess.run(
                command,
                cwd=ROOT,
                env=os.environ | ONE_THREAD,
                capture_output=True,
                timeout=arguments.limit + START_UP_SECONDS,
            )
    except subprocess.TimeoutExpired as expired:
        stopped = {"engine": engine, "model": model, "seed": seeds[0], "stopped_s": arguments.limit}
        return _parsed(expired.stdout or b"") or [stopped]
    if process.returncode:
        print(f"{engine} failed on {model}:\n{process.stderr.decode()[-2000:]}", file=sys.stderr)
        return []
    return _parsed(process.stdout)


def _parsed(output: bytes) -> list[dict]:
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default=os.environ.get("POSTERIORDB"), help="posteriordb's data")
    parser.add_argument(
        "--engines", nargs="+", choices=ENGINES, default=list(filter(is_installed, ENGINES))
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument(
        "--short", type=float, default=5, help="a fit that samples for more seconds gets one seed"
    )
    parser.add_argument("--limit", type=float, default=120, help="seconds before a fit is stopped")
    parser.add_argument(
        "--cores",
        nargs="+",
        type=int,
        default=[None],
        help="one fit runs on each (default: the last)",
    )
    parser.add_argument("--others", action="store_true", help="then run the other benchmarks")
    parser.add_argument("--redo", action="store_true", help="replace fits already recorded")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "benchmark")
    arguments = parser.parse_args()
    if not arguments.data and arguments.models != ["eight_schools"]:
        parser.error("give --data: posterior_database/data/data in a clone of posteriordb")
    return arguments


@contextmanager
def one_core(core: int | None = None) -> Iterator[None]:
    """Hold this thread and its children to a core, where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores) if core is None else core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def fit(engine: str, model: str, arguments: argparse.Namespace, core: int | None) -> list[dict]:
    """Return the figures of one engine on one model, for as many seeds as are quick."""
    results: list[dict] = []
    for seeds in [[seed] for seed in arguments.seeds] if engine in OURS else [arguments.seeds]:
        results += measure(engine, model, seeds, arguments, core)
        if not results or results[0].get("sample_s", math.inf) > arguments.short:
            break
    return results


def describe(result: dict) -> str:
    head = f"{result['model']:21} {result['engine']:17} seed {result['seed']}"
    if "stopped_s" in result:
        return f"{head} over {result['stopped_s']:g} s"
    rates = f"{result['ess_per_s']:10.1f} ESS/s {result['us_per_step']:8.2f} µs/step"
    return f"{head} {result['total_s']:8.2f} s {rates}"


def run_suite(arguments: argparse.Namespace) -> bool:
    """Return whether any fit failed."""
    for package in ("ppl", "distributions", "samplers", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    # These fill a cache once for each install: our sampler's machine code, and Stan's header.
    patient = argparse.Namespace(**vars(arguments) | {"limit": 3600})
    for engine in {"ours"} | ({"stan"} & set(arguments.engines)):
        measure(engine, "eight_schools", [0], patient, None)
    os.environ[INSTALLED_CACHE] = str(cache_folder())

    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.jsonl"
    path.touch()
    done = {} if arguments.redo else read_results(path)
    pairs = [(engine, model) for model, engine in product(arguments.models, arguments.engines)]
    idle: Queue[int | None] = Queue()
    for core in arguments.cores:
        idle.put(core)

    def record(pair: tuple[str, str]) -> bool:
        results = fit(*pair, arguments, core := idle.get())
        idle.put(core)
        with path.open("a") as file:
            file.write("".join(json.dumps(result) + "\n" for result in results))
        print("".join(describe(result) + "\n" for result in results), end="", flush=True)
        return bool(results)

    with ThreadPoolExecutor(len(arguments.cores)) as pool:
        fitted = list(pool.map(record, [p for p in pairs if p not in done and can_fit(*p)]))
    write_report(arguments.out)
    return not all(fitted)


def main() -> int:
    arguments = parse_arguments()
    if arguments.data:
        os.environ["POSTERIORDB"] = str(Path(arguments.data).resolve())
    failed = run_suite(arguments)
    if arguments.others:
        for name in OTHERS:
            with (arguments.out / f"{name}.md").open("w") as file:
                command = [sys.executable, "-m", f"benchmarks.{name}"]
                failed |= subprocess.run(command, cwd=ROOT, stdout=file).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
