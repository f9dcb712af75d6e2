"""Run the notebooks from top to bottom, each in a new kernel: `python -m notebooks.execute`."""

import argparse
import os
import re
import sys
from pathlib import Path
from time import perf_counter

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent
#: The tag of a cell whose warning the text discusses.
WARNS = "warns"
CELL_FILE = re.compile(r"[^\s(]*ipykernel_\d+[/\\]\d+\.py")


def execute(path: Path) -> nbformat.NotebookNode:
    """Return the notebook with fresh output, which names no temporary file and no widget."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    # The kernel imports this checkout, and draws inline whatever the caller's settings are.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client.execute(cwd=FOLDER.parent, env=environment)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # A progress bar that has erased itself leaves an output with no data.
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
            for output in cell.outputs:
                if output.output_type == "stream":
                    output.text = CELL_FILE.sub("<cell>", output.text)
    return notebook


def surprises(notebook: nbformat.NotebookNode) -> list[str]:
    """List the warnings that the text does not expect, and those that it expects in vain."""
    found = []
    for cell in notebook.cells:
        text = "".join(o.text for o in cell.get("outputs", ()) if o.get("name") == "stderr")
        if bool(text) != (WARNS in cell.metadata.get("tags", ())):
            found.append(f"cell {cell.execution_count}: {text or 'the expected warning is absent'}")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="the notebooks to run (default: all)")
    parser.add_argument("--save", action="store_true", help="rewrite their saved output")
    arguments = parser.parse_args()
    status = 0
    for path in arguments.paths or sorted(FOLDER.glob("*.ipynb")):
        start = perf_counter()
        notebook = execute(path)
        print(f"{path.name}: {perf_counter() - start:.0f} s", flush=True)
        # Warnings vary with the machine's draws and libraries, so they only stand in the way of
        # saving.
        if unexpected := surprises(notebook):
            print(*unexpected, sep="\n", flush=True)
        if arguments.save and unexpected:
            print(f"{path.name} was not saved.")
            status = 1
        elif arguments.save:
            nbformat.write(notebook, path)
    return status


if __name__ == "__main__":
    sys.exit(main())
