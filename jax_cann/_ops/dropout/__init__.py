"""CANN's DropOutV3 and DropOutDoMask."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.select import Choice, cast, select
from jax_cann._core.signature import Shape
from jax_cann._ops.dropout import arguments, rows
from jax_cann.targets import Target
from jax_cann.targets._rules import Call

_MOST_ELEMENTS = 2**32 - 1


def _prepare(
    op: str, x: checks.Operand, noise_shape: Any, lowering: str | None, target: str | Target | None
) -> tuple[Shape, Choice]:
    """Returns the shape that the mask is drawn for, with as many axes as x."""
    shape = x.shape
    if noise_shape is not None:
        given = checks.sizes("noise_shape", noise_shape)
        shape = (1,) * (x.ndim - len(given)) + given
        if len(given) > x.ndim or any(
            size not in (1, own) for size, own in zip(shape, x.shape, strict=True)
        ):
            raise ValueError(
                f"noise_shape must broadcast to the shape of x, {x.shape}, got {given}:"
                " each size must be 1 or that of x"
            )
    checks.at_most("the number of elements in one dropout mask", math.prod(shape), _MOST_ELEMENTS)
    call = Call(
        op,
        op if op == "dropout_do_mask" else "drop_out_v3",
        checks.dtype_name(x),
        rank=x.ndim,
        has_noise_shape=noise_shape is not None,
    )
    return shape, select(call, lowering, target)


@functools.partial(jax.jit, static_argnums=(4, 5, 6), inline=True)
def _drop_out(
    x: jax.Array,
    p: tuple[Any, Any],
    seed: Any,
    offset: Any,
    is_offset_traced: bool,
    noise_shape: Shape,
    choice: Choice,
) -> tuple[jax.Array, jax.Array]:
    keep, start = arguments.keep_of(*p), arguments.long_of(offset)
    if is_offset_traced:
        # Or four offsets in a row would draw one mask.
        keep = jnp.where(start.low % 4 == 0, keep, np.nan)
    how = (keep, arguments.long_of(seed), start, choice)
    x_there = choice.cast_in(x)
    if noise_shape == x.shape:
        y, mask = rows.draw(x_there, *how)
    else:
        _, mask = rows.draw(jnp.zeros(noise_shape, x_there.dtype), *how)
        y = rows.apply_shared(x_there, keep, mask, noise_shape, choice)
    return cast(y, x.dtype), mask


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _dropout(
    x: jax.Array, p: tuple[Any, Any], key: jax.Array, noise_shape: Shape, choice: Choice
) -> jax.Array:
    seed = (jax.random.bits(key, (2,), np.uint32),)
    return _drop_out(x, p, seed, arguments.long_operand(0), False, noise_shape, choice)[0]


@functools.partial(jax.jit, static_argnums=(3, 4), inline=True)
def _do_mask(
    x: jax.Array, p: tuple[Any, Any], mask: jax.Array, noise_shape: Shape, choice: Choice
) -> jax.Array:
    keep, x_there = arguments.keep_of(*p), choice.cast_in(x)
    if noise_shape == x.shape:
        return cast(rows.apply(x_there, keep, mask, choice), x.dtype)
    return cast(rows.apply_shared(x_there, keep, mask, noise_shape, choice), x.dtype)


def drop_out_v3(
    x: ArrayLike,
    p: ArrayLike,
    seed: ArrayLike | Sequence[ArrayLike],
    offset: ArrayLike | Sequence[ArrayLike] = 0,
    *,
    noise_shape: Sequence[int] | None = None,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> tuple[jax.Array, jax.Array]:
    """Dropout with the mask that the Ascend 950's kernel draws, bit for bit.

    Args:
        x: floating, of any shape.
        p: the probability of dropping. It may be traced.
        seed: a 64-bit integer, or a pair (high, low) that means `high * 2**32 + low`. Without x64,
            `jit` cuts an argument to 32 bits, so pass a traced 64-bit value as a pair.
        offset: a place in the seed's stream, a multiple of 4, in the same forms. Calls share no
            random numbers if it grows by `8 * ceil(x.size / 319488)` from one to the next. A
            traced offset that is no multiple of 4 gives NaN.
        noise_shape: a static shape that broadcasts to x. Its axes of size 1 share the mask.
        lowering: "auto", "jax" or "native". None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        `x * kept / (1 - p)`, and the mask: uint8, padded to a multiple of 16 bytes, in which bit
        `i % 8` of byte `i // 8` is 1 where element i is kept.

    >>> import jax.numpy as jnp, jax_cann
    >>> y, mask = jax_cann.drop_out_v3(jnp.ones(16), 0.5, seed=0)
    >>> y[:8].tolist(), f"{mask[0]:08b}"
    ([2.0, 0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 0.0], '01000001')
    """
    values, rate = checks.floats("x", x), arguments.checked_p(p)
    seed_parts, start = (
        arguments.checked_long("seed", seed),
        arguments.checked_long("offset", offset),
    )
    if isinstance(start, int) and (start % 4 or not 0 <= start < 2**64):
        raise ValueError(f"offset must be a multiple of 4 from 0 to 2^64 - 4, got {start}")
    return _drop_out(
        values,
        arguments.keep_operand(rate),
        arguments.long_operand(seed_parts),
        arguments.long_operand(start),
        not isinstance(start, int),
        *_prepare("drop_out_v3", values, noise_shape, lowering, target),
    )


def dropout(
    x: ArrayLike,
    p: ArrayLike,
    key: Any = None,
    *,
    deterministic: bool = False,
    noise_shape: Sequence[int] | None = None,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """`drop_out_v3` for JAX users: it takes a PRNG key, typed or raw, and returns only the result.

    The seed is the pair `jax.random.bits(key, (2,), uint32)`, and the offset 0. With
    `deterministic=True`, or a static p of 0, it returns x and needs no key.

    >>> import jax, jax.numpy as jnp, jax_cann
    >>> y = jax_cann.dropout(jnp.ones(10_000), 0.2, jax.random.key(0))
    >>> jnp.unique(y).tolist(), round(float(y.mean()), 1)
    ([0.0, 1.25], 1.0)
    """
    values, rate = checks.floats("x", x), arguments.checked_p(p)
    if checks.flag("deterministic", deterministic) or (isinstance(rate, float) and rate == 0):
        return jnp.asarray(values)
    if key is None:
        raise ValueError("dropout needs a key: pass jax.random.key(seed), or deterministic=True")
    key = checks.key("key", key)
    return _dropout(
        values,
        arguments.keep_operand(rate),
        key,
        *_prepare("dropout", values, noise_shape, lowering, target),
    )


def dropout_do_mask(
    x: ArrayLike,
    mask: ArrayLike,
    p: ArrayLike,
    *,
    noise_shape: Sequence[int] | None = None,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """Applies a mask from `drop_out_v3`, given the same `p` and `noise_shape`.

    On a cotangent, this is the gradient of `drop_out_v3`.

    >>> import jax.numpy as jnp, jax_cann
    >>> y, mask = jax_cann.drop_out_v3(jnp.ones(100), 0.3, seed=7)
    >>> bool((jax_cann.dropout_do_mask(jnp.ones(100), mask, 0.3) == y).all())
    True
    """
    values, bits, rate = checks.floats("x", x), checks.array("mask", mask), arguments.checked_p(p)
    shape, choice = _prepare("dropout_do_mask", values, noise_shape, lowering, target)
    if bits.dtype != np.uint8:
        raise TypeError(
            f"mask must be the uint8 array that drop_out_v3 returns, got dtype {bits.dtype}"
        )
    if bits.shape != (size := rows.mask_size(math.prod(shape)),):
        raise ValueError(
            f"mask must have shape ({size},) for the shape {shape}, got {bits.shape}: pass the"
            " noise_shape that it was drawn with"
        )
    return _do_mask(values, arguments.keep_operand(rate), bits, shape, choice)
