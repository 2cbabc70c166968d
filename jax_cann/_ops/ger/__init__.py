"""CANN's Ger."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.select import Choice, select
from jax_cann._ops.ger import primitives
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


@functools.partial(jax.jit, static_argnums=(2, 3), inline=True)
def _ger(x1: jax.Array, x2: jax.Array, dtype: Any, choice: Choice) -> jax.Array:
    def outer(x1: jax.Array, x2: jax.Array) -> jax.Array:
        return primitives.forward(x1, x2, spec=None, choice=choice, dtype=x1.dtype)[0]

    return choice.run(outer, x1.astype(dtype), x2.astype(dtype))


def ger(
    x1: ArrayLike, x2: ArrayLike, *, lowering: str | None = None, target: str | Target | None = None
) -> jax.Array:
    """The outer product `y[i, j] = x1[i] * x2[j]` of two vectors.

    Args:
        x1: (M,). The two dtypes promote as in JAX. Integers and complex numbers run in pure JAX.
        x2: (N,).
        lowering: "auto", "jax" or "native". On the host "auto" is pure JAX, which XLA fuses into
            whatever uses the product. "native" is faster where the product itself is wanted.
        target: a chip to behave as. None takes the context's.

    >>> import jax_cann
    >>> jax_cann.ger([1.0, 2.0], [10.0, 20.0, 30.0]).tolist()
    [[10.0, 20.0, 30.0], [20.0, 40.0, 60.0]]
    """
    vectors = {"x1": checks.array("x1", x1), "x2": checks.array("x2", x2)}
    for name, vector in vectors.items():
        checks.unwrapped(name, vector)
        if vector.ndim != 1:
            raise ValueError(
                f"{name} must be 1-D, got shape {vector.shape}: use jax.vmap for a batch of"
                " products, or ravel it"
            )
    dtype = jnp.result_type(*vectors.values())
    choice = select(Call("ger", "ger", checks.name_of(dtype)), lowering, target)
    return _ger(*vectors.values(), dtype, choice)
