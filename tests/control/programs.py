"""Random functions of six numbers, with branches, loops, jumps and writes."""

import linecache
import random

import numpy as np

RNG = np.random.default_rng(0)
NAMESPACE = {
    "np": np,
    "DATA": RNG.normal(size=12),
    "TABLE": RNG.normal(size=(12, 12)),
    "INDEX": RNG.integers(0, 12, 12),
}


class _Writer:
    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.pick = self.random.choice

    def position(self, loops):
        own = [self.pick([i, f"{i} - 1", f"INDEX[{i}]", f"11 - {i}"]) for i in loops]
        return self.pick([*own, *own, str(self.random.randrange(12))])

    def number(self, loops, depth=2):
        if depth and self.random.random() < 0.7:
            a, b = self.number(loops, depth - 1), self.number(loops, depth - 1)
            forms = [f"np.sin({a} + {b})", f"np.tanh({a} * {b})", f"({a} - {b}) / 2"]
            return self.pick([*forms, *forms, f"({a} if {self.test(loops, 0)} else {b})"])
        i, j = self.position(loops), self.position(loops)
        names = ["a", "b", f"x[{self.random.randrange(6)}]", f"u[{i}]", f"u[{j}]", f"m[{i}, 1]"]
        sums = ["np.sin(v.sum())", f"np.sin(m[{i}] @ v)", f"np.sin(u[:{i}].sum())"]
        return self.pick([*names, *names, *sums, f"DATA[{i}]", f"TABLE[{i}, {j}]", "v[0]"])

    def test(self, loops, depth=1):
        if depth and self.random.random() < 0.25:
            return f"({self.test(loops, 0)} {self.pick(['and', 'or'])} not {self.test(loops, 0)})"
        on_data = [self.pick([f"DATA[{i}] > 0", f"{i} == 0", f"{i} % 3 == 1"]) for i in loops]
        return self.pick([*on_data, f"{self.number(loops, depth)} > {self.random.random() - 0.5}"])

    def simple(self, loops):
        value, i = self.number(loops), self.position(loops)
        return self.pick(
            [
                f"a = {value}",
                f"a, b = b, {value}",
                f"total += {value}",
                f"total -= {value}",
                f"u[{i}] = {value}",
                f"u[{i}] += {value} / 8",
                f"m[{i}] = np.sin(v * {value})",
                f"m[{i}][0] = {value}",
                f"v = np.tanh(v[::-1] + {value})",
                f"w[:2] = v * {value}",
            ]
        )

    def block(self, indent, loops, is_in_loop, size):
        for _ in range(self.random.randint(1, size)):
            self.statement(indent, loops, is_in_loop)

    def statement(self, indent, loops, is_in_loop):
        def line(text, more=0):
            self.lines.append("    " * (indent + more) + text)

        kind = self.random.random() if indent < 4 else 1
        self.count += 1
        name = f"i{self.count}"
        if kind < 0.2:
            line(f"if {self.test(loops)}:")
            self.block(indent + 1, loops, is_in_loop, 2)
            jumps = ["return a, b, total, u, v, m", *["continue", "continue", "break"] * is_in_loop]
            if self.random.random() < 0.3:
                line(self.pick(jumps), 1)
            if self.random.random() < 0.5:
                line("else:")
                self.block(indent + 1, loops, is_in_loop, 2)
        elif kind < (0.6 if indent == 1 else 0.35) and len(loops) < 2:
            ragged = [f"range(INDEX[{i}])" for i in loops]
            traced = f"range(1 + int(3 * abs(np.sin({self.number(loops, 0)} + 0.1))))"
            ranges = ["range(12)", "range(1, 12)", "range(2)", traced, *ragged, "range(12)"]
            line(f"for {name} in {self.pick(ranges)}:")
            self.block(indent + 1, [*loops, name], True, 4)
        elif kind < (0.65 if indent == 1 else 0.4):
            line(f"{name} = 0.0")
            line(f"while {name} < 1:")
            line(f"{name} += 0.31 + np.sin({self.number(loops, 1)}) ** 2", 1)
            self.block(indent + 1, loops, True, 2)
        else:
            line(self.simple(loops))


def program(seed):
    """Return a function and its source."""
    writer = _Writer(seed)
    writer.block(1, [], False, 4)
    writer.statement(1, [], False)
    head = [
        "def f(x):",
        "    a, b, total = x[0], 0.3, 0",
        "    u, v, m = np.sin(DATA + x[1]), x[2:4] * 1, np.ones((12, 2))",
        "    w = u[3:]",
    ]
    source = "\n".join([*head, *writer.lines, "    return a, b, total, u, v, m", ""])
    name, namespace = f"<program {seed}>", dict(NAMESPACE)
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["f"], source
