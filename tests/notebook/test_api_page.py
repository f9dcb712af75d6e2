"""The manual's API page lists every public name, with its true signature."""

import inspect
import re
from pathlib import Path

import pytest

import distributions
import ppl
import samplers

DOCS = Path(__file__).resolve().parents[2] / "docs"
API = (DOCS / "api.md").read_text(encoding="utf-8")
SIGNATURES = dict(re.findall(r"^\| `(\w+)(\(.*?\))` \|", API, re.MULTILINE))


def names_in(text):
    return set(re.findall(r"`(\w+)[(`]", text))


def test_every_public_name_is_listed():
    catalogue = (DOCS / "distributions.md").read_text(encoding="utf-8")
    assert set(distributions.__all__) <= names_in(catalogue)
    assert {*ppl.__all__, *samplers.__all__} - set(distributions.__all__) <= names_in(API)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_listed_signature_is_the_real_one(name):
    def parameters(function):
        found = inspect.signature(function).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in found]

    listed = eval(f"lambda {SIGNATURES[name][1:-1]}: None", {"Adam": ppl.Adam})
    assert name in ppl.__all__
    assert parameters(listed) == parameters(getattr(ppl, name))
