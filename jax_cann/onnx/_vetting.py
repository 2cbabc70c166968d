"""What a traced function holds that ONNX or the chosen chip would not take."""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import ClosedJaxpr, jaxprs_in_params

from jax_cann._core.select import Choice, announce
from jax_cann.onnx._nodes import CONVERTERS

_DROPOUT = (
    "active dropout",
    "pass deterministic=True to jax_cann.dropout, as a Flax model's eval() can, or leave it out",
)
_INDICES = "compute the indices beforehand, and pass them as an input"
# By primitive: what it is to the user, and the way out.
_REFUSED = {
    "cann_dropout_draw": _DROPOUT,
    "cann_dropout_apply": _DROPOUT,
    "cann_glimpse_noise": ("the random fill of extract_glimpse_v2", "pass noise='zero'"),
    "cann_stack_ball_query": ("stack_ball_query", _INDICES),
    "cann_stack_furthest_point_sample": ("stack_furthest_point_sample", _INDICES),
}


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations(inner)


def _objection(equation: Any) -> tuple[str, str] | None:
    name, spec = equation.primitive.name, equation.params["spec"]
    if name in _REFUSED:
        return _REFUSED[name]
    if name not in CONVERTERS:
        return "a derivative of a jax-cann operator", "export the forward pass alone"
    if name == "cann_grid_sample" and spec.padding_mode == "wrap":
        return "padding_mode='wrap'", (
            "pad x with its opposite edges, bring the grid into the first period, and use"
            " padding_mode='border'"
        )
    if name == "cann_grid_sample" and (len(spec.sizes), spec.interpolation_mode) == (3, "bicubic"):
        return "bicubic in 3-D", "use interpolation_mode='bilinear'"
    return None


def _refusal(what: str, way_out: str, choice: Choice | None = None) -> ValueError:
    site = choice.request.site if choice and choice.request else None
    where = f" ({site.file}:{site.line})" if site else ""
    return ValueError(f"{what} cannot be exported to ONNX: {way_out}{where}")


def vet(traced: ClosedJaxpr) -> None:
    """Raises for what cannot be exported, and then announces each call's route."""
    if not traced.out_avals:
        raise ValueError("fn returns no JAX array, so there is nothing to export")
    equations = list(_equations(traced.jaxpr))
    ours = [e for e in equations if isinstance(e.params.get("choice"), Choice)]
    for equation in ours:
        if objection := _objection(equation):
            raise _refusal(*objection, equation.params["choice"])
    variables = [*traced.jaxpr.invars, *(v for e in equations for v in (*e.invars, *e.outvars))]
    dtypes = {str(getattr(variable.aval, "dtype", "")) for variable in variables}
    if "bfloat16" in dtypes:
        raise _refusal("bfloat16", "cast the inputs and weights to float32 or float16")
    for equation in ours:
        choice = equation.params["choice"]
        if choice.request is not None:
            announce(choice.request, choice.direction)


def samples_in_3d(traced: ClosedJaxpr) -> bool:
    return any(
        equation.primitive.name == "cann_grid_sample" and len(equation.params["spec"].sizes) == 3
        for equation in _equations(traced.jaxpr)
    )
