"""The benchmark's table must not flatter us."""

import json

import pytest

from benchmarks.engines import PEERS
from benchmarks.report import MEASURES, gain, notes, read_results, summary_rows

STOPPED, FAILED = {"stopped_s": 100}, {"failed": "a traceback"}


def taking(seconds):
    figures = {"answer_s": seconds, "total_s": seconds, "us_per_step": seconds}
    return figures | {"ess_per_s": 1 / seconds, "max_rhat": 1.0}


def of_wells(**fits):
    return {(engine, "wells"): {1: fit} for engine, fit in fits.items()}


@pytest.mark.parametrize(
    ("fits", "gains"),
    [
        ({"ours": taking(2), "stanli": taking(8), "nutpie": taking(4)}, [2, 2, 2, 2]),
        ({"ours": taking(2), "stanli": STOPPED, "nutpie": taking(1)}, [0.5] * 4),
        ({"ours": taking(2), "stanli": STOPPED}, [50, 50, None, None]),
        ({"ours": STOPPED, "stanli": taking(8)}, [0] * 4),
        ({"ours": FAILED, "stanli": taking(8)}, [0] * 4),
        ({"ours": STOPPED, "stanli": STOPPED}, [None] * 4),
        ({"ours": taking(2), "stanli": FAILED}, [None] * 4),
        ({"stanli": taking(8)}, [None] * 4),
    ],
)
def test_a_gain_is_over_the_best_peer_and_unfinished_fits_count_against_us(fits, gains):
    assert [gain(of_wells(**fits), "wells", measure, PEERS) for measure in MEASURES] == gains


def test_the_table_names_losses_and_the_notes_name_what_it_leaves_out(tmp_path):
    fits = [
        ("ours", "wells", FAILED),
        ("ours", "wells", taking(2)),  # A later line replaces the failure.
        ("stanli", "wells", taking(1.5)),
        ("ours", "radon", taking(1)),
        ("stanli", "radon", STOPPED),
        ("ours", "kidiq", taking(1) | {"max_rhat": 1.5}),
        ("stanli", "kidiq", taking(3)),
    ]
    lines = [json.dumps([{"engine": e, "model": m, "seed": 1} | fit]) for e, m, fit in fits]
    (path := tmp_path / "results.jsonl").write_text("\n".join(lines))
    results = read_results(path)
    assert next(summary_rows(results))[2:] == ["3× of 3", "0.75×", "wells (by at most 0.50 s)"]
    assert list(notes(results))[:3] == [
        "- Stopped at the limit: stanli on radon.",
        "- R-hat above 1.1: tilde-ppl on kidiq.",
        "- Not run: tilde-ppl on 38 of 41.",
    ]
