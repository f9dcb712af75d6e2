"""Threads hand long work to processes, and keep what cannot travel."""

import os
import threading
import time

import pytest

from ppl.remote import cores


def place(number, baggage):
    time.sleep(0.01)
    if number == 29:
        raise KeyError(number)
    return number, os.getpid()


@pytest.mark.parametrize(("baggage", "places"), [(None, 2), (threading.Lock(), 1)])
def test_processes_join_in(baggage, places, monkeypatch):
    monkeypatch.setattr(cores, "_SECONDS_PER_PROCESS", 1e-3)
    monkeypatch.syspath_prepend(os.getcwd())
    with cores.Cores(2) as executor:
        *tasks, last = [executor.submit(place, number, baggage) for number in range(30)]
        numbers, ids = zip(*(task.result() for task in tasks), strict=True)
        assert isinstance(last.exception(), KeyError)
    assert numbers == tuple(range(29)) and len(set(ids)) == places
    assert [process.poll() is not None for process in executor._processes] == [True]
