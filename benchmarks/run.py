"""Time each engine on each suite model and write the report, then run the other benchmarks.

    python -m benchmarks.run --data FOLDER

Every fit is a new process on one core. Results are appended to OUT/results.jsonl as they come,
and a fit that is already there is not run again: remove the file, or pass --redo, to start anew.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

from benchmarks.engines import ENGINES, OURS
from benchmarks.report import read_results, write_report
from benchmarks.suite.posteriors import LOOPS, NAMES

ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1",
    "JAX_PLATFORMS": "cpu",
}
# These fill a cache once for each install: our sampler's machine code, and Stan's header.
ONCE_PER_INSTALL = {"ours": "ours", "ours_no_rewrites": "ours", "stan": "stan"}
# Each prints its tables. They follow a run of the whole suite.
OTHERS = ("scaling", "idioms", "workflow")


def measure(engine: str, model: str, chains: int, short: float, seeds: list[int]) -> list[dict]:
    """Return the figures for each seed that a new process fitted; none if it failed."""
    arguments = map(str, [engine, model, chains, short, *seeds])
    command = [sys.executable, "-m", "benchmarks.measure", *arguments]
    process = subprocess.run(
        command, cwd=ROOT, env=os.environ | ONE_THREAD, capture_output=True, text=True
    )
    if process.returncode:
        print(f"{engine} failed on {model}:\n{process.stderr[-2000:]}", file=sys.stderr)
        return []
    return [json.loads(line) for line in process.stdout.splitlines() if line.startswith("{")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default=os.environ.get("POSTERIORDB"), help="posteriordb's data")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--models", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument(
        "--short", type=float, default=5, help="a fit that samples for more seconds gets one seed"
    )
    parser.add_argument("--core", type=int, help="the core to run on (default: the last)")
    parser.add_argument("--redo", action="store_true", help="replace fits already recorded")
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "benchmark")
    arguments = parser.parse_args()
    if not arguments.data and arguments.models != ["eight_schools"]:
        parser.error("give --data: posterior_database/data/data in a clone of posteriordb")
    return arguments


@contextmanager
def one_core(core: int | None = None) -> Iterator[None]:
    """Hold this process and its children to a core, where the system can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores) if core is None else core})
    yield
    os.sched_setaffinity(0, cores)


def run_suite(arguments: argparse.Namespace) -> bool:
    """Return whether any fit failed."""
    for package in ("ppl", "distributions", "samplers", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    for engine in {ONCE_PER_INSTALL.get(engine) for engine in arguments.engines} - {None}:
        measure(engine, "eight_schools", 1, 0, [0])

    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "results.jsonl"
    path.touch()
    failed = False
    done = {} if arguments.redo else read_results(path)
    for model, engine in product(arguments.models, arguments.engines):
        if (engine, model) in done or (model in LOOPS and engine != "ours"):
            continue
        batches = [[seed] for seed in arguments.seeds] if engine in OURS else [arguments.seeds]
        for seeds in batches:
            results = measure(engine, model, arguments.chains, arguments.short, seeds)
            failed |= not results
            for result in results:
                with path.open("a") as file:
                    print(json.dumps(result), file=file)
                print(
                    f"{model:14} {engine:17} seed {result['seed']} {result['total_s']:8.2f} s "
                    f"{result['ess_per_s']:10.1f} ESS/s {result['us_per_step']:8.2f} µs/step",
                    flush=True,
                )
            if results and results[0]["sample_s"] > arguments.short:
                break
    write_report(arguments.out)
    return failed


def main() -> int:
    arguments = parse_arguments()
    if arguments.data:
        os.environ["POSTERIORDB"] = str(Path(arguments.data).resolve())
    with one_core(arguments.core):
        failed = run_suite(arguments)
    if arguments.models == NAMES and arguments.engines == list(ENGINES):
        for name in OTHERS:
            with (arguments.out / f"{name}.md").open("w") as file:
                command = [sys.executable, "-m", f"benchmarks.{name}"]
                failed |= subprocess.run(command, cwd=ROOT, stdout=file).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
