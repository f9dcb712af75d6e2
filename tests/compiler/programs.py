"""Random NumPy programs, with mutation, aliasing and loops, as source text."""

import linecache

import numpy as np
from scipy.special import expit, logsumexp

LENGTHS = [1, 2, 3, 3, 5, 8, 11, 17, 40, 131]
UNARY = [
    "np.sin({})", "np.tanh({})", "np.exp(np.cos({}))", "np.log1p(({}) ** 2)", "expit({})", "-({})",
    "np.sqrt(1 + np.square({}))", "np.arctan({})", "2.0 * ({})", "({}) / 3", "np.logaddexp(0, {})",
    "np.where(({0}) > 0, np.sqrt(({0}) ** 3), 0.0)", "({}).copy()", "np.log(np.exp(np.sin({})))",
    "np.sqrt(1 + ({}) ** 2) ** 2 / 4",
]  # fmt: skip
BINARY = [
    "({}) + ({})", "({}) - ({})", "np.tanh({}) * ({})", "({}) * np.cos({})",
    "np.logaddexp({}, {})", "np.maximum({}, {} + 0.37)", "np.hypot({}, 2 + np.sin({}))",
    "({}) / (2 + np.sin({}))",
]  # fmt: skip


def function_from(source, filename, names):
    """Define `f`, with source that the tracer can find."""
    linecache.cache[filename] = (0, None, source.splitlines(True), filename)
    exec(compile(source, filename, "exec"), names)
    return names["f"]


class Program:
    """A scalar function `f` of a vector of length `dim`, made from a seed."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dim = int(self.rng.choice([3, 6, 13]))
        self.names = {"np": np, "expit": expit, "logsumexp": logsumexp}
        self.shapes = {"x": (self.dim,)}
        self.lines = []
        self.scalars = []  # expressions that are valid only inside the current loop
        for _ in range(self.rng.integers(3, 9)):
            self.pick(
                [self.define] * 3 + [self.view, self.mutate, self.mutate, self.loop, self.loop]
            )()
        terms = [f"np.sum({name} * {self.constant(shape)})" for name, shape in self.shapes.items()]
        self.source = "\n    ".join(["def f(x):", *self.lines, f"return {' + '.join(terms)}\n"])
        self.f = function_from(self.source, f"<program {seed}>", self.names)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def bind(self, value):
        name = f"c{len(self.names)}"
        self.names[name] = value
        return name

    def constant(self, shape):
        values = self.rng.normal(size=shape)
        return self.bind(values.round() if self.rng.random() < 0.3 else values)

    def shape(self):
        first = self.pick(LENGTHS)
        return self.pick([(), (first,), (first,), (first, self.pick(LENGTHS[:7])), (2, first, 3)])

    def new(self, expression, shape):
        name = f"v{len(self.shapes)}"
        self.lines.append(f"{name} = {expression}")
        self.shapes[name] = shape
        return name

    def leaf(self, shape):
        if not shape and self.scalars and self.rng.random() < 0.7:
            return self.pick(self.scalars)
        alike = [name for name, own in self.shapes.items() if own == shape]
        if alike and self.rng.random() < 0.7:
            return self.pick(alike)
        name, own = self.pick(list(self.shapes.items()))
        index = self.rng.integers(np.prod(own, dtype=int), size=shape)
        if shape and self.rng.random() < 0.4:
            index = np.sort(index)
        return f"np.ravel({name})[{self.bind(index)}]"

    def expression(self, shape, depth=3):
        """Return the text of an array of this shape, whose entries stay of moderate size."""
        if depth == 0:
            return self.leaf(shape)

        def sub(other=shape):
            return self.expression(tuple(other), self.rng.integers(depth))

        thinner = [n if self.rng.random() < 0.5 else 1 for n in shape][
            self.rng.integers(len(shape) + 1) :
        ]
        k, axis = self.pick(LENGTHS[:9]), self.rng.integers(len(shape) + 1)
        wider = (*shape[:axis], k, *shape[axis:])
        reduction = self.pick(["np.mean", "np.mean", "logsumexp", "np.max", "np.var"])
        forms = [
            lambda: self.pick(UNARY).format(sub()),
            lambda: self.pick(BINARY).format(sub(), sub(thinner)),
            lambda: self.pick(BINARY).format(sub(thinner), sub()),
            lambda: self.pick(BINARY).format(sub(), self.constant(self.pick([shape, thinner]))),
            lambda: f"{reduction}({sub(wider)}, axis={axis})",
            lambda: f"(({self.pick([sub, self.constant])((*shape, k))}) @ ({sub([k])}) / {k})",
            lambda: f"np.mean(({self.constant((40,))} - ({sub([40])})) ** 2) * ({sub()})",
        ]
        if shape:
            cut, rest = self.rng.integers(shape[0] + 1), shape[1:]
            forms += [
                lambda: f"np.transpose({sub(shape[::-1])})",
                lambda: f"np.reshape({sub([np.prod(shape)])}, {shape})",
                lambda: f"({sub()})[::-1]",
                lambda: f"np.cumsum({sub()}, axis={axis - 1}) / {shape[axis - 1]}",
                lambda: f"np.sort({sub()}, axis={axis - 1})",
                lambda: f"np.concatenate([({sub()})[:{cut}], ({sub()})[{cut}:]])",
                lambda: f"np.array([({sub(rest)}) * w for w in {self.constant(shape[:1])}])",
            ]
        if len(shape) == 2:
            forms.append(lambda: f"(({sub((shape[0], k))}) @ ({sub((k, shape[1]))}) / {k})")
        if len(shape) == 1 and shape[0] < 100:
            gram = "(lambda a: a @ a.T + np.eye(len(a)))(np.tanh({}))"
            forms.append(lambda: f"np.linalg.cholesky({gram.format(sub((*shape, 2)))}) @ ({sub()})")
        return f"({self.pick(forms)()})"

    def define(self):
        shape = self.shape()
        fresh = shape and self.rng.random() < 0.2
        return self.new(f"np.zeros({shape})" if fresh else f"1.0 * {self.expression(shape)}", shape)

    def array(self):
        return self.pick([(name, shape) for name, shape in self.shapes.items() if shape])

    def key(self, length):
        start = self.rng.integers(length)
        return self.pick(
            [f"[{start}:]", f"[:{start + 1}]", "[::2]", "[::-1]", "[...]", f"[{start}]"]
        )

    def view(self):
        name, shape = self.array()
        suffix = self.pick([self.key(shape[0]), self.key(shape[0]), ".T", ""])
        self.new(name + suffix, eval("a" + suffix, {"a": np.zeros(shape)}).shape)

    def mutate(self):
        name, shape = self.array()
        key = self.pick([self.key(shape[0]), f"[{self.bind(self.rng.random(shape[0]) < 0.6)}]"])
        part = eval("a" + key, self.names | {"a": np.zeros(shape)}).shape
        value = self.expression(self.pick([part, ()]) if 0 not in part else (), 2)
        self.lines.append(f"{name}{key} {self.pick(['=', '+=', '-=', '*='])} np.sin({value})")

    def loop(self):
        steps, state = self.pick([3, 7, 30, 70]), self.pick([(), (), (2,), (5,), (19,), (2, 3)])
        data, groups = self.constant((steps,)), self.bind(self.rng.integers(self.dim, size=steps))
        outer = [f"{data}[t]", f"x[{groups}[t]]"]
        self.scalars = outer
        term = self.expression((), 2)
        other = self.expression(state, 2)
        self.scalars = []
        start = self.new(f"1.0 * {self.expression(state, 1)}", state)
        rows = self.new(f"np.zeros({(steps, *state)})", (steps, *state))
        body = self.pick(
            [
                [f"{rows}[t] = {term} * {other}"],
                [f"{start} = {start} + np.sin({term}) / 9"],
                [f"{start} -= np.sin({other}) / 9", f"{rows}[t] = {start}"],
                [f"{rows}[t] = np.tanh(0.5 * {rows}[t - 1] - 0.3 * {rows}[t - 2] + {term})"],
                [
                    f"{start} = np.sin(0.5 * np.mean({start}) + {other} * {data}[t])",
                    f"{rows}[t] = {start}",
                ],
                [
                    f"if {data}[t] > 0: {start} = np.cos({start}) * expit({term})",
                    f"else: {start} = 0.5 * {start} + {other}",
                ],
                [f"for j in range({groups}[t] % 7): {rows}[t] += np.sin(x[j % 3] * {term})"],
                [
                    f"for j in range(3): {start} = 0.4 * np.sin({start}) + x[j] * {data}[t]",
                    f"{rows}[t] = {start}",
                ],
                [f"{rows}[t] = np.sin(0.5 * np.mean({rows}, axis=0) + {term})"],
                [f"{rows}[{groups}[t] % 3] = np.tanh(0.7 * {rows}[t % 3] + {other})"],
            ]
        )
        self.lines += [f"for t in range({steps}):", *(f"    {line}" for line in body)]
