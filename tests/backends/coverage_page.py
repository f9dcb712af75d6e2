"""Writes docs/coverage.md from the registry: `python -m tests.backends.coverage_page`."""

import textwrap
from collections import defaultdict
from pathlib import Path

from ppl.tracing.registry import RULES

PAGE = Path(__file__).resolve().parents[2] / "docs" / "coverage.md"
INTRODUCTION = """\
# What can be differentiated

These functions take values that depend on parameters, on every backend. Any other function is
an error that names your line, and so is an argument or option that a rule does not know. Code
that works on data alone may call anything. [Backends](backends.md) has the limits and the ways
round them.

Operators, indexing of every kind, `abs`, `pow`, `round`, `divmod`, `math.prod`, `np.r_` and
`np.c_` work too, as does `@` with a DataFrame or with any constant sparse matrix. So do
[SciPy's solvers, splines and distributions](scipy.md).

`python -m tests.backends.coverage_page` writes this page from the table of rules.
"""
# These serve operators and our own classes.
INTERNAL = ("operator.", "scipy.sparse.", "distributions.Coupling")


def listing(names):
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names, key=str.lower)), 100)


def always_loaded():
    """Name the rules but for those of `ppl.scipy_rules`, which have their own page and tests."""
    return [
        name
        for name, (_, rule, *_) in RULES.items()
        if not getattr(getattr(rule, "func", rule), "__module__", "").startswith("ppl.scipy_rules")
    ]


def page():
    sections = defaultdict(list)
    for name in always_loaded():
        if not name.startswith(INTERNAL):
            module, _, function = name.removesuffix(".__call__").rpartition(".")
            if function in ("at", "outer", "reduce", "reduceat", "accumulate") and (
                module.startswith("numpy.") and module != "numpy.linalg"
            ):
                module, function = "numpy.ufunc", name.removeprefix("numpy.")
            sections[module].append(function)
    parts = [f"## `{module}`\n\n{listing(sections[module])}\n" for module in sorted(sections)]
    return "\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
