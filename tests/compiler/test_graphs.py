"""The printer and the verifier."""

import runpy
import textwrap

import numpy as np
import pytest

from ppl.compiler import Computation, program
from ppl.compiler.printer import printed
from ppl.compiler.rewriting.algebra import SIMPLIFY
from ppl.compiler.rewriting.builder import Builder, Rules, rebuilt
from ppl.compiler.verifier import MalformedGraph, verified, verify
from ppl.primitives.elementwise import add, exp
from ppl.primitives.graph import Graph, Node, ancestors, is_a, replay
from ppl.primitives.structure import concatenate, gather
from tests.inference.test_docs import ROOT, script_of


def test_a_graph_prints_a_line_for_each_node():
    graph = Computation.of(lambda x: [np.exp(x) * np.arange(6.0), 2.0], [np.zeros(6)]).graph
    assert printed(graph).splitlines() == [
        "graph(v0[6]):",
        "  v1[6] = exp(v0)",
        "  v2[6] = multiply(v1, data[6])",
        "  return v2, 2",
    ]


def test_the_manual_shows_the_real_graph(monkeypatch, tmp_path):
    graphs, emit = [], program.emit
    monkeypatch.setattr(program, "emit", lambda g, *args: graphs.append(g) or emit(g, *args))
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    (tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))
    assert textwrap.indent(printed(graphs[0]), "   ") in page


def test_a_loop_prints_its_body():
    def recurrence(x):
        for _ in range(200):
            x = np.sin(x)
        return [x]

    lines = printed(Computation.of(recurrence, [np.zeros(())]).graph).splitlines()
    assert any(line.startswith("      ") and "sin(" in line for line in lines)


def test_the_verifier_names_each_fault():
    builder = Builder(Rules())
    x, stranger = builder.input((3,)), Builder(Rules()).input((3,))
    faults = {
        "not one of the inputs": exp(builder.input((3,))),
        "should have shape": Node(builder, exp, [x], {}, (4,)),
        "out of range": gather(x, np.array([3])),
        "another trace": Node(builder, add, [x, stranger], {}, (3,)),
    }
    for message, output in faults.items():
        with pytest.raises(MalformedGraph, match=message):
            verify(Graph([x, stranger], [output]))
    with pytest.raises(MalformedGraph, match="A pass turned"):
        verified(Graph([x], [gather(x, np.intp(0))]), before=Graph([x], [x]))


def test_a_wrong_rule_is_caught_at_its_pass():
    rules = Rules()
    rules.on(exp)(lambda node, x: gather(x, np.arange(1, 4)))
    x = Builder(Rules()).input((3,))
    with pytest.raises(MalformedGraph):
        rebuilt(Graph([x], [exp(x)]), rules, ())


def test_a_small_part_of_a_large_join_is_read_without_copying_the_rest():
    builder = Builder(SIMPLIFY)
    small, large = builder.input((5,)), builder.input((5000,))
    index = np.tile([0, 4000, 3, 17, 1, 900], (30, 1))
    graph = Graph([small, large], [gather(concatenate(small, large), index)])
    assert [x.size for x in ancestors(graph.outputs) if is_a(x, concatenate)] == [6]
    np.testing.assert_array_equal(replay(graph, np.arange(5.0), np.arange(5.0, 5005))[0], index)
