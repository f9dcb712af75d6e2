"""On import, refuse to go on if a user's file hides one of our other two packages.

Their names are common ones, and the error that would follow otherwise points nowhere useful.
"""

from importlib.util import find_spec
from pathlib import Path

for _package in ("distributions", "samplers"):
    _ours = Path(__file__).parents[1] / _package / "__init__.py"
    _spec = find_spec(_package)
    if _spec and _spec.origin and _ours.exists() and not _ours.samefile(_spec.origin):
        raise ImportError(
            f"{_spec.origin} hides the package `{_package}`, which is part of tilde-ppl. "
            f"Rename it (to my_{_package}, say), and restart Python."
        )
