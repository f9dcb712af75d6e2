"""A model's statements and graph."""

import re
from base64 import b64decode
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from ppl import Bernoulli, HalfNormal, Normal, VarInfo, deterministic, factor, model, observe
from ppl.notebook.dependencies import dependencies

Y = np.array([0.5, 1.0, -1.0])


@model
def schools(sigma, y):
    mu = ~Normal(0, 5)
    tau = ~HalfNormal(5)
    z = ~Normal(0, 1).expand(len(sigma))
    theta = deterministic(mu + tau * z)
    y = ~Normal(theta, sigma)


@model
def feedback(y):
    step = ~HalfNormal(1)
    gain = ~Normal(0, 1)
    level = np.zeros(y.shape)
    push = 0.0
    for t in range(1, len(y)):
        level[t] = ~Normal(level[t - 1] + push, step)
        y[t] = ~Normal(level[t], 1)
        push = gain * y[t]


@model
def indirect(y, wide=False):
    a = ~Normal(0, 1)
    b = ~Normal(0, 1)
    flip = ~Bernoulli(0.5)
    reused = a
    reused = b
    c = ~Normal(reused, 1)
    items = []
    items.append(a)
    d = ~Normal(sum(b for b in items), 1)
    centre = 0.0
    if flip:
        centre += c

    def shifted(x):
        return x + d

    if wide:
        never = ~Normal(a, 1)
    mask = ~(y > 0)
    observe(Normal(centre, 1), y[mask])
    factor(-(shifted(1) ** 2), name="penalty")


@model
def effect(centre):
    raw = ~Normal(0, 1)
    return centre + raw


@model
def nested(data):
    centre = ~Normal(0, 1)
    parts = [None, None]
    for i in range(2):
        parts[i] = ~effect(centre)
    data["y"] = ~Normal(parts[0] + parts[1], 1)


@model
def columns(df, extra):
    a = ~Normal(0, 1)
    df["x"] = ~Normal(a, extra["width"])
    df["y"] = ~Normal(df.x, df["error"])
    spreads = np.ones((3, 3))
    np.fill_diagonal(spreads, a**2)
    b = ~Normal(np.sum(df["x"]), 1).expand(int(df.error.max()))
    for i in range(3):
        extra["z"][i] = ~Normal(b[0], spreads[i, i])


GRAPHS = [
    (
        columns(pd.DataFrame({"x": Y, "y": Y, "error": Y + 2}), {"width": 2, "z": Y}),
        {"df.error": "", "a": "", "df.x": "a", "df.y": "df.error df.x"}
        | {"b": "df.x", "extra.z": "a b"},
    ),
    (
        schools(Y + 2, Y),
        {"sigma": "", "mu": "", "tau": "", "z": "", "theta": "mu tau z", "y": "sigma theta"},
    ),
    (feedback(Y), {"step": "", "gain": "", "level": "gain level step y", "y": "level"}),
    (
        indirect(Y),
        {"y": "", "a": "", "b": "", "flip": "", "c": "b", "d": "a"}
        | {"obs": "c flip y", "penalty": "d"},
    ),
    (nested({"y": Y}), {"centre": "", "parts": "centre", "data.y": "parts"}),
]


def graph(m):
    return dependencies(m, VarInfo(m, seed=0)._layout)


@pytest.mark.parametrize(("m", "parents"), GRAPHS)
def test_each_node_has_the_parents_that_it_reads(m, parents):
    assert {name: " ".join(sorted(node.parents)) for name, node in graph(m).items()} == parents


def test_kinds_follow_the_data_and_what_is_given():
    def kinds(m):
        return " ".join(node.kind for node in graph(m).values())

    assert kinds(schools(Y + 2, None)) == "data latent latent latent deterministic latent"
    given = schools(Y + 2, Y).fix(mu=0).condition(tau=1)
    assert kinds(given) == "data fixed observed latent deterministic observed"
    assert kinds(nested({"y": Y})) == "latent submodel observed"


@pytest.mark.parametrize(("m", "parents"), GRAPHS)
def test_the_picture_holds_every_node_and_arrow_without_overlap(m, parents):
    svg = ElementTree.fromstring(b64decode(re.search('base64,(.*?)"', m._repr_html_())[1]))
    assert [text.text for text in svg.findall("{*}text")] == list(parents)
    assert len(svg.findall("{*}g/{*}path")) == len(" ".join(parents.values()).split())
    boxes = np.array(
        [
            [float(box.get(key)) for key in ("x", "y", "width", "height")]
            for box in svg.findall("{*}rect")
        ]
    )
    low, high = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    assert (low >= 0).all()
    assert (high <= [float(svg.get("width")), float(svg.get("height"))]).all()
    for i, j in combinations(range(len(boxes)), 2):
        assert (high[i] < low[j]).any() or (high[j] < low[i]).any()


def test_a_loop_is_one_statement_and_text_is_escaped():
    assert feedback(np.zeros(50))._repr_html_().count("y[t] ~ Normal(level[t], 1)") == 1

    @model
    def compared():
        x = ~Normal(1 < 2, 1)

    assert "x ~ Normal(1 &lt; 2, 1)" in compared()._repr_html_()


def test_a_model_without_source_shows_its_variables():
    names = {"model": model, "Normal": Normal}
    exec("@model\ndef bare():\n    x = ~Normal(7, 1)", names)
    shown = names["bare"]()._repr_html_()
    assert "Normal(loc=7" in shown
    assert "<img" not in shown


def test_a_faulty_model_shows_its_fault():
    assert "ModelError" in schools(-np.ones(3), Y)._repr_html_()
