"""Walking jaxprs, alike on every supported release of JAX."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxprs_in_params
from jax.interpreters import partial_eval

# Primitives that only call a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "composite": "jaxpr",
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}
CONTROL_FLOW = ("cond", "while", "scan")
# They print, and compute nothing.
DEBUGGING = ("debug_callback", "debug_print", "inspect_sharding", "dce_sink")


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A closed or open jaxpr as an open one and its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def with_nested(equation: JaxprEqn) -> Iterator[JaxprEqn]:
    yield equation
    for jaxpr in jaxprs_in_params(equation.params):
        for inner in jaxpr.eqns:
            yield from with_nested(inner)


def avals(equation: JaxprEqn) -> list[Any]:
    return [atom.aval for atom in (*equation.invars, *equation.outvars)]


def result_avals(equation: JaxprEqn) -> list[Any]:
    return [var.aval for var in equation.outvars]


def callee(equation: JaxprEqn, operands: Sequence[Any]) -> tuple[Any, Sequence[Any]] | None:
    """If all that an equation does is call a jaxpr: that jaxpr, and its arguments."""
    name, params = equation.primitive.name, equation.params
    if name in _CALLS:
        return params[_CALLS[name]], operands
    if name == "custom_linear_solve":
        counts = params["const_lengths"]
        start = counts.matvec + counts.vecmat
        own = operands[start : start + counts.solve]
        return params["jaxprs"].solve, [*own, *operands[sum(counts) :]]
    if name == "shard_map":
        inner = opened(params["jaxpr"])[0]
        shards = [atom.aval.shape for atom in (*inner.invars, *inner.outvars)]
        if shards == [aval.shape for aval in avals(equation)]:
            return params["jaxpr"], operands
    return None


def scan_operands(operands: Sequence[Any], params: Any) -> list[list[Any]]:
    """A scan's constants, carry and stacked inputs."""
    if "ft_in" in params:  # JAX 0.11.2 has it, and 0.10.2 the counts
        constants, carried, _ = map(len, params["ft_in"].unpack())
    else:
        constants, carried = params["num_consts"], params["num_carry"]
    return split(operands, constants, carried)


def split(items: Sequence[Any], first: int, second: int) -> list[list[Any]]:
    return [list(items[:first]), list(items[first : first + second]), list(items[first + second :])]


def bind(equation: JaxprEqn, operands: Sequence[Any], params: Any = None) -> Sequence[Any]:
    """Runs or traces one equation in JAX."""
    if equation.primitive.name in DEBUGGING:
        return []
    if call := callee(equation, operands):
        return evaluate(*call)
    if equation.primitive.name == "pvary":  # its mesh is gone with the shard_map around it
        return operands
    results = equation.primitive.bind(*operands, **(equation.params if params is None else params))
    return results if equation.primitive.multiple_results else [results]


def control_flow(equation: JaxprEqn, operands: list[Any], run: Callable[..., list[Any]]) -> Any:
    """Traces a branch or a loop again, with `run(jaxpr, arguments)` for its parts."""
    name, params = equation.primitive.name, equation.params
    if name == "cond":
        return lax.switch(
            operands[0], [functools.partial(run, b) for b in params["branches"]], operands[1:]
        )
    if name == "while":
        for_test, for_body, first = split(operands, params["cond_nconsts"], params["body_nconsts"])
        return lax.while_loop(
            lambda carry: run(params["cond_jaxpr"], for_test + carry)[0],
            lambda carry: run(params["body_jaxpr"], for_body + carry),
            first,
        )
    constants, first, xs = scan_operands(operands, params)

    def step(carry: list[Any], rows: list[Any]) -> Any:
        results = run(params["jaxpr"], constants + carry + rows)
        return results[: len(carry)], results[len(carry) :]

    last, ys = lax.scan(step, first, xs, params["length"], params["reverse"])
    return last + ys


def on_shards(equation: JaxprEqn, operands: list[Any], run: Callable[..., list[Any]]) -> Any:
    """Traces a `shard_map` again, with `run(jaxpr, arguments)` for its body."""
    params = equation.params
    return jax.shard_map(
        lambda *shards: tuple(run(params["jaxpr"], shards)),
        mesh=params["mesh"],
        in_specs=tuple(params["in_specs"]),
        out_specs=tuple(params["out_specs"]),
        axis_names=params["newly_manual_axes"],
        check_vma=params["check_vma"],
    )(*operands)


def read(values: dict[Any, Any], atom: Any) -> Any:
    return atom.val if isinstance(atom, Literal) else values[atom]


def interpret(
    jaxpr: Any, arguments: Sequence[Any], apply: Callable[[int, JaxprEqn, list[Any]], Sequence[Any]]
) -> list[Any]:
    """`apply(index, equation, operands)` gives each equation's results."""
    jaxpr, consts = opened(jaxpr)
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*consts, *arguments), strict=True))
    for index, equation in enumerate(jaxpr.eqns):
        results = apply(index, equation, [read(values, atom) for atom in equation.invars])
        values.update(zip(equation.outvars, results, strict=True))
    return [read(values, atom) for atom in jaxpr.outvars]


def evaluate(jaxpr: Any, arguments: Sequence[Any]) -> list[Any]:
    return interpret(jaxpr, arguments, lambda _, equation, operands: bind(equation, operands))


def pruned(traced: Any, is_wanted: Sequence[bool]) -> ClosedJaxpr:
    """Only what the wanted results need, with every input kept."""
    keep = [False] * len(traced.consts) + [True] * len(traced.in_avals)
    jaxpr, is_used, _ = partial_eval.dce_jaxpr_consts(traced.jaxpr, list(is_wanted), keep)
    consts = [const for const, used in zip(traced.consts, is_used, strict=True) if used]
    return ClosedJaxpr(jaxpr, consts)


def depends_on_inputs(traced: Any, is_wanted: Sequence[bool]) -> bool:
    return any(partial_eval.dce_jaxpr_consts(traced.jaxpr, list(is_wanted))[2])


@contextlib.contextmanager
def default_promotion() -> Iterator[None]:
    """For tracing our own functions, whatever the user has set."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def trace(function: Callable[..., Any], *specs: Any) -> ClosedJaxpr:
    """Newer releases of JAX leave some functions, such as searchsorted, to be expanded later."""
    traced = jax.make_jaxpr(function)(*specs)
    expand = getattr(partial_eval, "lower_jaxpr2", None)
    return expand(traced) if expand and traced.jaxpr.is_high else traced


def live(function: Callable[..., Any], *specs: Any) -> ClosedJaxpr:
    """The jaxpr of a function, without what no result needs."""
    traced = trace(function, *specs)
    return pruned(traced, [True] * len(traced.out_avals))
