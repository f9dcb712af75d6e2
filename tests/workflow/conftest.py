import pytest

from ppl.workflow import drawing, stages


def _forbidden(*args):
    pytest.fail("The model was replayed for each draw.")


@pytest.fixture(params=["compiled", "numpy"])
def recorded(request, monkeypatch):
    """Evaluate recordings in each of the two ways, and forbid drawing without one."""
    threshold = 0 if request.param == "compiled" else 10**18
    monkeypatch.setattr(stages, "_NUMBERS_PER_COMPILATION", threshold)
    monkeypatch.setattr(drawing, "_draw_in_turn", _forbidden)
