"""The Stan program of each posterior: our own for the first eleven, and else posteriordb's."""

import os
import re
from pathlib import Path

from benchmarks.suite.posteriors import data_set, read_json
from benchmarks.suite.wider import WIDER


def stanli_program(name: str) -> str:
    """Return a program less its generated quantities, which the other engines do not compute."""
    if name in WIDER:
        data = Path(os.environ["POSTERIORDB"])
        folder = data / "stan" if (data / "stan").is_dir() else data / "../../models/stan"
        path = folder / f"{WIDER[name].program}.stan"
    else:
        path = Path(__file__).parent / "stan" / f"{name}.stan"
    return re.split(r"^generated quantities", path.read_text(), flags=re.MULTILINE)[0]


def stanli_data(name: str) -> str:
    return read_json(data_set(name)).decode()


def parameters_among(names: list[str], program: str) -> list[str]:
    """Return the names that the parameters block declares."""
    block = re.search(r"^parameters\s*{(.*?)^}", program, re.MULTILINE | re.DOTALL)[1]
    declared = re.findall(r"(\w+)\s*[,;]", re.sub(r"//.*|\[.*?\]|<.*?>", " ", block))
    return [name for name in names if name in declared]
