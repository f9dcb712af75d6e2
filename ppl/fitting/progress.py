"""A progress bar that appears only when a run is slow, and leaves nothing behind."""

import sys
from time import perf_counter
from typing import Any, Self

# A run that ends sooner shows no bar, and does not pay for importing tqdm.
DELAY = 0.3
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class ProgressBar:
    """A tqdm bar in a terminal or a notebook, and nothing in a log file or a pipe."""

    def __init__(self, enabled: bool) -> None:
        self._stream = _stream() if enabled else None
        self._start = perf_counter()
        self._bar: Any = None

    def show(self, done: int, total: int, stage: str, note: str = "") -> None:
        """Report that `done` of `total` steps are complete."""
        if self._stream is None or perf_counter() - self._start < DELAY:
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=stage,
                total=total,
                initial=done,
                postfix=note,
                file=self._stream,
                leave=False,
                miniters=0,
                ncols=None if self._stream.isatty() else 80,
                bar_format=BAR_FORMAT,
            )
        self._bar.set_description_str(stage, refresh=False)
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


class NotebookLine:
    """A text stream that shows its last line in one notebook output, updated in place.

    tqdm's widget needs ipywidgets, and its plain bar stays in the saved notebook.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import DisplayHandle

        line = text.strip()
        content = {"text/plain": line} if line else {}
        if self._handle is not None:
            self._handle.update(content, raw=True)
        elif line:
            self._handle = DisplayHandle()
            self._handle.display(content, raw=True)

    def isatty(self) -> bool:
        return False


def _stream() -> Any:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return NotebookLine()
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None
