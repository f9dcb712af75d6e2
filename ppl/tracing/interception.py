"""Reaching the calls that NumPy's dispatch misses, by rewriting the user's functions.

`np.zeros(3)`, `math.exp(x)` and `np.array([a, b])` never ask a traced value what to do. So
`f(...)` becomes `resolve(f)(...)`, which swaps in the traced version, rewrites the user's own
helpers in turn, and leaves all else alone. Loops and `except` clauses make themselves known too.
With no trace active, the code means what it did. The plain run that checks a model executes the
same code, and its `Checker` hears of each expression.
"""

import ast
import copy
import itertools
import operator
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import is_user_file
from ppl.tracing.adoption import adopted, adopting, with_adoptions
from ppl.tracing.array import Traced, as_array, call, codes_in, is_live, is_number
from ppl.tracing.control.branches.flow import FLOW_HELPERS, negation
from ppl.tracing.control.branches.masked_densities import make_distribution, resolve_method
from ppl.tracing.control.loops.choice import run_function
from ppl.tracing.control.loops.sequences import sequence
from ppl.tracing.control.syntax.blocks import with_flow, with_inner_flow
from ppl.tracing.effects import note_effect, with_effects_noted
from ppl.tracing.handlers import handling, managed_by
from ppl.tracing.limits import passes
from ppl.tracing.registry import RULES, rule_for
from ppl.tracing.runs import state
from ppl.tracing.source import Definition, Transform, recompile


def resolve(function: Any) -> Any:
    """Return what to call in place of `function` under a trace or a checker."""
    if state.skim and not state.run and (rule := rule_for(function)) and rule.precise:
        state.skim.note_solver()
    if state.checker:
        if stand_in := state.checker.stand_in(function):
            return stand_in
    elif state.run is None and state.trial is None and not (state.is_precise or state.skim):
        return function
    if state.run and (rule := rule_for(function)):
        return lambda *args, **kwargs: call(function, args, kwargs, rule)
    if state.is_precise and (rule := rule_for(function)) and rule.precise:
        return rule.precise
    kind = type(function)
    if kind is FunctionType:
        return _rewritten(function)
    if kind is MethodType:
        method = MethodType(resolve(function.__func__), function.__self__)
        is_asked = isinstance(function.__self__, Distribution) and has_flow()
        return resolve_method(method) if is_asked else method
    if kind is partial:
        return partial(resolve(function.func), *function.args, **function.keywords)
    if kind is BuiltinMethodType:
        return _resolve_method(function)
    if kind is type:
        made = _resolve_class(function)
        return (
            partial(make_distribution, made)
            if issubclass(function, Distribution) and has_flow()
            else made
        )
    special = getattr(kind, "__call__", None)  # noqa: B004
    if type(special) is FunctionType and (resolved := resolve(special)) is not special:
        return MethodType(resolved, function)
    return function


def _rewritten(function: FunctionType) -> FunctionType:
    code = function.__code__
    # A function defined inside rewritten code is rewritten already.
    if not is_user_file(code.co_filename) or not HELPERS.keys().isdisjoint(code.co_freevars):
        return function
    return (
        recompile(function, _intercept_with_flow if has_flow() else intercept, HELPERS) or function
    )


def has_flow() -> bool:
    """Tell whether functions need the version in which a `Flow` runs their blocks."""
    return state.run.merges if state.run else bool(state.skim and state.skim.is_on)


def _intercept_with_flow(tree: Definition) -> Definition:
    return intercept(tree, with_flow)


def _resolve_method(method: BuiltinMethodType) -> Callable[..., Any]:
    """Reach a plain array's method, as in `X.dot(beta)`, and a ufunc's, as in `np.add.reduce`."""
    owner = method.__self__
    bound: tuple[Any, ...]
    if isinstance(owner, np.ufunc):
        rule, bound = RULES.get(f"numpy.{owner.__name__}.{method.__name__}"), ()
    elif isinstance(owner, np.ndarray):
        rule, bound = RULES.get(f"numpy.ndarray.{method.__name__}"), (owner,)
    else:
        return method
    if rule is None:
        return method

    def resolved(*args: Any, **kwargs: Any) -> Any:
        if is_live((bound, args, kwargs)):
            return call(method, (*bound, *args), kwargs, rule)
        return method(*args, **kwargs)

    return resolved


def _resolve_class(kind: type) -> Callable[..., Any]:
    """Rewrite the `__init__` of a user's ordinary class."""
    initialise = kind.__init__  # type: ignore[misc]
    if kind.__new__ is not object.__new__ or type(initialise) is not FunctionType:
        return kind
    if not is_user_file(initialise.__code__.co_filename):
        return kind

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(kind)
        _rewritten(initialise)(instance, *args, **kwargs)
        return instance

    return construct


_SEQUENCES = {list, tuple}
_ARRAYS = {np.ndarray, np.float64, Traced}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
}


def _is_in(item: Any, items: Any) -> Any:
    """Return `item in items`, as one traced test if a traced number is sought among numbers."""
    if type(item) is Traced and has_flow() and is_number(item) and is_live(item):
        is_listed = type(items) in (tuple, list, set, frozenset, range, np.ndarray)
        if is_listed and len(items) <= _MOST_SOUGHT and all(map(is_number, items)):
            return np.any(item == as_array(list(items)))
    return item in items


_MOST_SOUGHT = 1000
_MATCHES = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: _is_in,
    ast.NotIn: lambda item, items: negation(_is_in(item, items)),
}


def _binary(operation: Callable[[Any, Any], Any], left: object, right: object) -> Any:
    """Apply an operator whose operands may be lists of traced values, or sparse matrices."""
    if state.run is not None:
        if type(right) in _SEQUENCES and type(left) in _ARRAYS and is_live(right):
            right = as_array(right)
        elif type(left) in _SEQUENCES and type(right) in _ARRAYS and is_live(left):
            left = as_array(left)
        elif type(right) is Traced and operation is operator.matmul:
            return call(operation, (left, right), {}, RULES["numpy.matmul"])
    elif state.checker:
        return state.checker.operate(operation, left, right)
    return operation(left, right)


def _negated(value: Any) -> Any:
    return state.checker.operate(operator.neg, value) if state.checker else -value


def _match(test: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    return state.checker.compare(test, left, right) if state.checker else test(left, right)


def _filled(text: str, values: Any) -> str:
    """Return an exception's `text % values`, without asking a traced value for its number."""
    return f"{text} % {values!r}" if is_live(values) else text % values


def _transposed(holder: Any) -> Any:
    return state.checker.transposed(holder) if state.checker else holder.T


def _tested(value: Any) -> Any:
    if state.skim and state.skim.checker:
        state.skim.checker.skim_tested(value)
    return state.checker.tested(value) if state.checker else value


def _storing(value: Any, holder: Any, name: str) -> Any:
    return state.checker.storing(value, holder, name) if state.checker else value


def _writing(key: Any, holder: Any) -> Any:
    return state.checker.writing(key, holder) if state.checker else key


def _getitem(container: Any, key: Any, container_text: str, key_text: str) -> Any:
    """Index a plain container by a key that may be traced."""
    if state.checker:
        return state.checker.read(container, key, container_text, key_text)
    if state.skim and state.skim.checker:
        state.skim.checker.skim_read(key)
    return indexed(container, key)


def indexed(container: Any, key: object) -> Any:
    """Return `container[key]`, even for a plain container and a traced key."""
    if type(key) is not int and state.run is not None and is_live(codes := codes_in(key)):
        return RULES["operator.getitem"].implementation(container, codes)
    return container[key]


HELPERS: dict[str, object] = {
    **FLOW_HELPERS,
    "_ppl_run": run_function,
    "_ppl_sequence": sequence,
    "_ppl_resolve": resolve,
    "_ppl_getitem": _getitem,
    "_ppl_effect": note_effect,
    "_ppl_adopted": adopted,
    "_ppl_adopting": partial(adopting, resolve),
    "_ppl_slice": slice,
    "_ppl_handling": handling,
    "_ppl_managed_by": managed_by,
    "_ppl_passes": passes,
    "_ppl_repeat": itertools.repeat,
    "_ppl_next": next,
    "_ppl_negated": _negated,
    "_ppl_filled": _filled,
    "_ppl_transposed": _transposed,
    "_ppl_tested": _tested,
    "_ppl_storing": _storing,
    "_ppl_writing": _writing,
    **{f"_ppl_{kind.__name__}": partial(_match, test) for kind, test in _MATCHES.items()},
    **{
        f"_ppl_{kind.__name__}": partial(_binary, operation)
        for kind, operation in _OPERATORS.items()
    },
}


def _helper(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    function = ast.copy_location(ast.Name(f"_ppl_{name}", ast.Load()), at)
    return ast.copy_location(ast.Call(function, list(args), []), at)


def _kept(name: str, value: ast.expr) -> tuple[ast.expr, ast.expr]:
    """Return an expression that keeps its value in a new local, and one that reads that."""
    name = f"_ppl_{name}_{value.lineno}"
    return ast.NamedExpr(ast.Name(name, ast.Store()), value), ast.Name(name, ast.Load())


def _passes(items: ast.expr) -> ast.expr:
    return _helper(
        "passes", items, items, ast.Constant(hash(ast.dump(items, include_attributes=True)))
    )


def _test(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else _helper("tested", node, node)


# Like a comparison, these functions give an ordinary answer for NaN.
_COMPARISONS = {
    *("digitize", "searchsorted", "isin", "isclose", "bool"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_not", "logical_and", "logical_or", "logical_xor"),
}


def _compares(call: ast.Call) -> bool:
    match call.func:
        case ast.Name("max" | "min"):
            return len(call.args) > 1
        case ast.Name(name) | ast.Attribute(attr=name):
            return name in _COMPARISONS
    return False


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def key_expression(node: ast.expr) -> ast.expr:
    """Spell what stands between square brackets as an ordinary expression."""
    if isinstance(node, ast.Slice):
        parts = (part or ast.Constant(None) for part in (node.lower, node.upper, node.step))
        return _helper("slice", node, *parts)
    if isinstance(node, ast.Tuple):
        return ast.Tuple([key_expression(item) for item in node.elts], ast.Load())
    return node


class _Interceptor(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if _compares(node):
            node.args = [x if isinstance(x, ast.Starred) else _test(x) for x in node.args]
        if not (isinstance(node.func, ast.Name) and node.func.id.startswith("_ppl_")):
            node.func = _helper("resolve", node.func, node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        texts = [ast.Constant(ast.unparse(part)) for part in (node.value, node.slice)]
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _helper("getitem", node, node.value, key_expression(node.slice), *texts)
        if isinstance(node.value, ast.Name):
            node.slice = _helper("writing", node, key_expression(node.slice), load(node.value.id))
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        is_transpose = node.attr == "T" and isinstance(node.ctx, ast.Load)
        return _helper("transposed", node, node.value) if is_transpose else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        literal = isinstance(node.left, ast.Constant) and isinstance(node.right, ast.Constant)
        if literal or type(node.op) not in _OPERATORS:
            return node
        return _helper(type(node.op).__name__, node, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.operand, ast.Constant) or not isinstance(node.op, ast.USub):
            return node
        return _helper("negated", node, node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        is_nan_test = ast.dump(node.left) == ast.dump(node.comparators[0])  # As in `x != x`.
        self.generic_visit(node)
        kind = type(node.ops[0])
        if is_nan_test or kind in (ast.Is, ast.IsNot):
            return node
        node.left, *node.comparators = map(_test, [node.left, *node.comparators])
        if kind in _MATCHES and len(node.ops) == 1:
            return _helper(kind.__name__, node, node.left, *node.comparators)
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = _test(node.test)
        return node

    visit_IfExp = visit_If

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        arguments = getattr(node.exc, "args", [])
        for slot, argument in enumerate(arguments):
            match argument:
                case ast.BinOp(ast.Constant(str()) as text, ast.Mod(), values):
                    arguments[slot] = _helper("filled", argument, text, values)
        return node

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node  # A pattern can hold no call.

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.stmt:
        self.generic_visit(node)
        if node.handlers:
            anything = ast.Name("BaseException", ast.Load())
            classes = [copy.deepcopy(handler.type) or anything for handler in node.handlers]
            no_arguments = ast.arguments([], [], None, [], [], None, [])
            lookup = ast.Lambda(no_arguments, ast.Tuple(classes, ast.Load()))
            waiting = ast.withitem(_helper("handling", node, lookup))
            node.body = [ast.copy_location(ast.With([waiting], node.body), node)]
        return node

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> ast.stmt:
        self.generic_visit(node)
        items = []
        for item in node.items:
            item.context_expr, manager = _kept("manager", item.context_expr)
            items += [item, ast.withitem(_helper("managed_by", node, manager))]
        node.items = items
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = _passes(node.iter)
        return node

    visit_comprehension = visit_For

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        start, endless = _kept("loop", _passes(_helper("repeat", node.test, ast.Constant(True))))
        node.test = ast.BoolOp(ast.And(), [_helper("next", node.test, endless), node.test])
        return [ast.copy_location(ast.Expr(start), node), node]

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        return self._store(node, node.targets[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        return self._store(node, node.target)

    def _store(self, node: ast.Assign | ast.AugAssign, target: ast.expr) -> ast.stmt:
        self.generic_visit(node)
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            name = target.value.id
            node.value = _helper("storing", node.value, node.value, load(name), ast.Constant(name))
        return node


def intercept(tree: Definition, last: Transform = with_inner_flow) -> Definition:
    """Route a function's calls, subscripts, operators, loops and handlers through `HELPERS`."""
    tree = _Interceptor().visit(with_effects_noted(with_adoptions(ast.fix_missing_locations(tree))))
    return ast.fix_missing_locations(last(ast.fix_missing_locations(tree)))
