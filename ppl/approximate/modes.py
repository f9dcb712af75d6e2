"""Finding a mode, and checking that it is one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ppl.approximate.target import Objective
from samplers.threads import single_threaded_blas

MOST_EVALUATIONS = 1500
MOST_ROUNDS = 8
# These three lengths are in standard deviations, so that no verdict depends on the units.
DIFFERENCE_STEP = 1e-3
PROBE_STEP = 0.03
TOLERANCE = 1e-4
# One round changes the length of an axis by at most this factor.
MOST_RESCALING = 1e3


class Iterate(NamedTuple):
    point: np.ndarray
    value: float
    gradient: np.ndarray


class Mode(NamedTuple):
    """Where a search ended. `factor @ factor.T` inverts the curvature there.

    `unsettled` marks the columns of `factor` along which the point is not a smooth peak.
    """

    point: np.ndarray
    value: float
    factor: np.ndarray
    unsettled: np.ndarray


@contextmanager
def optimising() -> Iterator[None]:
    """Silence overflow, which a search provokes, and hold BLAS to one thread.

    L-BFGS makes thousands of tiny BLAS calls. On a busy machine, threads slow them many times over.
    """
    import scipy.optimize  # noqa: F401 (the limit reaches only a BLAS that is already loaded)

    with single_threaded_blas(), np.errstate(all="ignore"):
        yield


def ascend(objective: Objective, start: np.ndarray, tolerance: float = 1e-12) -> list[Iterate]:
    """Return the iterates of L-BFGS, until a step gains less than a share `tolerance`."""
    from scipy.optimize import minimize

    latest = Iterate(start, *objective(start))
    path = [latest]

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        latest = Iterate(x.copy(), *objective(x))
        # SciPy's line search gives up at a vast or infinite loss, but backs away from a plateau.
        floor = path[-1].value - 10 * (1 + abs(path[-1].value))
        return (-latest.value, -latest.gradient) if latest.value > floor else (-floor, 0 * x)

    def accept(_: np.ndarray) -> None:
        if latest.value >= path[-1].value:
            path.append(latest)

    options = {"maxfun": MOST_EVALUATIONS, "maxcor": 20, "maxls": 50, "ftol": tolerance, "gtol": 0}
    minimize(loss, start, jac=True, method="L-BFGS-B", callback=accept, options=options)
    return path


def find_mode(objective: Objective, starts: Iterable[np.ndarray]) -> Mode:
    """Climb from each start, and refine the highest point reached.

    Each round climbs on in coordinates that the last round's curvature has made round, which
    cures bad scaling. An optimiser's own verdict is no use: slopes vanish on a plateau too.
    """
    point, value, _ = max((ascend(objective, x)[-1] for x in starts), key=lambda end: end.value)
    origin = np.zeros(len(point))
    factor = np.eye(len(point)) / 100
    for _ in range(MOST_ROUNDS):
        curvatures, axes = np.linalg.eigh(_curvature(_in_frame(objective, point, factor), origin))
        lengths = np.clip(np.abs(curvatures) ** -0.5, 1 / MOST_RESCALING, MOST_RESCALING)
        factor = factor @ axes * lengths
        step, value, slopes = ascend(_in_frame(objective, point, factor), origin, 0.0)[-1]
        point = point + factor @ step
        probes = point + PROBE_STEP * np.concatenate([factor.T, -factor.T])
        drops = np.reshape([value - objective(probe)[0] for probe in probes], (2, -1))
        is_parabolic = np.abs(drops / (PROBE_STEP**2 / 2) - 1).max(axis=0) < 0.5
        unsettled = ~(is_parabolic & (np.abs(slopes) < 10 * TOLERANCE)) | _is_rounding(factor)
        # The curvature is accurate once it was measured here, with steps of about the right size.
        is_measured = np.abs(step).max() < TOLERANCE and lengths.min() > 0.1 and lengths.max() < 10
        if is_measured and not unsettled.any():
            break
    return Mode(point, float(value), factor, unsettled)


def _is_rounding(factor: np.ndarray) -> np.ndarray:
    """Mark the axes that have grown so long that their own rounding makes a ridge look curved."""
    shares = np.nan_to_num(factor / np.abs(factor).max(axis=1, keepdims=True))
    return (np.abs(shares).max(axis=0) > 0.5) & (np.linalg.cond(shares) > 1e14)


def _in_frame(objective: Objective, origin: np.ndarray, factor: np.ndarray) -> Objective:
    def framed(u: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(origin + factor @ u)
        return value, gradient @ factor

    return framed


def _curvature(objective: Objective, x: np.ndarray) -> np.ndarray:
    """Return minus the Hessian, from central differences of the gradient."""
    steps = DIFFERENCE_STEP * np.eye(len(x))
    rows = np.array([objective(x - step)[1] - objective(x + step)[1] for step in steps])
    return np.nan_to_num((rows + rows.T) / (4 * DIFFERENCE_STEP))
