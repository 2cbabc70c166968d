"""Refuses what belongs to training: random draws, batch statistics and our gradients."""

from typing import Any

from jax.extend.core import JaxprEqn, jaxprs_in_params

from jax_cann._core import jaxprs
from jax_cann.onnx._tracing.origin import Origin, Refusal, origin_of

EVALUATE = "call eval() on an NNX model, or pass deterministic=True and use_running_average=True"
_DRAWS = ("random_bits", "random_gamma", "threefry2x32", "rng_bit_generator", "rng_uniform")
_OUR_DRAWS = ("cann_dropout_draw", "cann_dropout_apply")


def _objection(equation: JaxprEqn, outer: Origin) -> Refusal | None:
    name = equation.primitive.name
    if name in _OUR_DRAWS:
        return Refusal(
            "active dropout",
            "pass deterministic=True to jax_cann.dropout, as a Flax model's eval() can, or leave"
            " it out",
        )
    if name == "cann_glimpse_noise":
        return Refusal(
            "the random fill of extract_glimpse_v2",
            "pass noise='zero', which fills with zeros instead",
        )
    if name.startswith("cann_") and ("_grad" in name or "_tangent" in name):
        return Refusal("a derivative of a jax-cann operator", "export the forward pass alone")
    if name == "reduce_sum" and any(
        function.startswith("BatchNorm.") for function in origin_of(equation, outer).through
    ):
        return Refusal("batch normalisation in training mode", EVALUATE)
    return None


def _draw(equation: JaxprEqn, _: Origin) -> Refusal | None:
    if equation.primitive.name not in _DRAWS:
        return None
    return Refusal(
        "a random draw, as by dropout in training mode,",
        f"{EVALUATE}. Draw other random numbers outside fn, and pass them in",
    )


def refuse_training(jaxpr: Any, outer: Origin) -> None:
    # Our own operators draw their seeds first, and have more to say than that draw.
    for objection in (_objection, _draw):
        _search(jaxpr, outer, objection)


def _search(jaxpr: Any, outer: Origin, objection: Any) -> None:
    for equation in jaxprs.opened(jaxpr)[0].eqns:
        if refusal := objection(equation, outer):
            raise refusal.at(equation, origin_of(equation, outer))
        for inner in jaxprs_in_params(equation.params):
            _search(inner, origin_of(equation, outer), objection)
