"""The deformable convolution: our sampling, then XLA's matrix product."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jax_cann._base import checks
from jax_cann._core.operation import accumulator_dtype, call_dtype
from jax_cann._core.select import Choice, cast, select
from jax_cann._core.sharding import regrouped
from jax_cann._ops.grid_sample import primitives
from jax_cann._ops.grid_sample.spec import BILINEAR_IN_PIXELS
from jax_cann.targets import Target
from jax_cann.targets._rules import Call


class _Window(NamedTuple):
    """Along one axis."""

    size: int  # of the image
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def steps(self) -> int:
        reach = self.dilation * (self.taps - 1) + 1
        return (self.size + 2 * self.padding - reach) // self.stride + 1

    def pixels(self) -> np.ndarray:
        """(taps, steps), before any offset."""
        starts = np.arange(self.steps) * self.stride - self.padding
        return np.add.outer(np.arange(self.taps) * self.dilation, starts)


def _samples(
    x: jax.Array, offset: jax.Array, down: _Window, across: _Window, choice: Choice
) -> jax.Array:
    """(N, offset groups, their channels, taps, points), in the dtype of `offset`."""
    channels, taps = x.shape[1], down.taps * across.taps
    groups = offset.shape[1] // (2 * taps)
    shifts = regrouped(offset, groups, down.taps, across.taps, 2, down.steps, across.steps)
    lines = down.pixels().astype(offset.dtype).reshape(1, 1, down.taps, 1, down.steps, 1)
    columns = across.pixels().astype(offset.dtype).reshape(1, 1, 1, across.taps, 1, across.steps)
    grid = jnp.stack([shifts[:, :, :, :, 1] + columns, shifts[:, :, :, :, 0] + lines], -1)
    (samples,) = primitives.forward(
        regrouped(x, groups, channels // groups, *x.shape[2:]),
        regrouped(grid, groups, taps * down.steps, across.steps, 2),
        spec=dataclasses.replace(BILINEAR_IN_PIXELS, sizes=x.shape[2:]),
        choice=choice,
        dtype=offset.dtype,
    )
    return regrouped(samples, *samples.shape[1:3], taps, down.steps * across.steps)


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4), inline=True)
def _convolve(
    arrays: list[jax.Array], down: _Window, across: _Window, dtype: str, choice: Choice
) -> jax.Array:
    x, wide = choice.cast_in(arrays[0]), accumulator_dtype(np.dtype(dtype))
    offset, weight, bias, mask = jax.tree.map(
        lambda each: choice.as_given_to_chip(each, wide), arrays[1:]
    )
    samples = _samples(x, offset, down, across, choice)
    offset_groups, _, taps, points = samples.shape[1:]
    if mask is not None:
        samples *= regrouped(mask, offset_groups, 1, taps, points)
    outputs, inputs = weight.shape[:2]
    groups = x.shape[1] // inputs
    y = jnp.einsum(
        "goi,ngip->ngop",
        weight.reshape(groups, outputs // groups, inputs * taps),
        regrouped(samples, groups, inputs * taps, points),
    )
    y = regrouped(y, outputs, down.steps, across.steps)
    if bias is not None:
        y += bias[None, :, None, None]
    return cast(choice.cast_in(y), jnp.result_type(arrays[0].dtype, arrays[2].dtype))


def _check_channels(x: checks.Operand, offset: checks.Operand, weight: checks.Operand) -> None:
    channels, (outputs, inputs, *window) = x.shape[1], weight.shape
    if 0 in (channels, inputs, *window) or channels % inputs or outputs % (channels // inputs):
        raise ValueError(
            f"weight must have shape (outputs, {channels} / groups, kh, kw), where the groups"
            f" divide the outputs too, got {weight.shape}: x is (N, C, H, W), and a Flax kernel"
            " needs transpose(3, 2, 0, 1)"
        )
    pairs = 2 * window[0] * window[1]
    groups, spare = divmod(offset.shape[1], pairs)
    if spare or not groups or channels % groups:
        raise ValueError(
            f"offset must have {pairs} channels, a (y, x) for each tap, times a number of groups"
            f" that divides the {channels} channels of x, got shape {offset.shape}"
        )


def deform_conv2d(
    x: ArrayLike,
    offset: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    mask: ArrayLike | None = None,
    *,
    lowering: str | None = None,
    target: str | Target | None = None,
) -> jax.Array:
    """A convolution whose taps each move by an offset, as torchvision's `deform_conv2d`.

    Taps are sampled bilinearly, with zeros outside. One whose offset is not finite reads 0.

    Args:
        x: (N, C, H, W).
        offset: (N, 2 * offset groups * kh * kw, Ho, Wo), a (y, x) in pixels for each tap.
        weight: (outputs, C / groups, kh, kw).
        bias: (outputs,).
        stride: static, for both axes or as (height, width). So are `padding` and `dilation`.
        mask: (N, offset groups * kh * kw, Ho, Wo), a factor for each tap, as in DCNv2.
        lowering: "auto", "jax" or "native", for the sampling. None takes the context's.
        target: a chip to behave as. None takes the context's.

    Returns:
        (N, outputs, Ho, Wo), in the dtype that `x` and `weight` promote to.

    >>> import jax.numpy as jnp, jax_cann
    >>> x, weight = jnp.arange(3.0).reshape(1, 1, 1, 3), jnp.ones((1, 1, 1, 1))
    >>> to_the_right = jnp.zeros((1, 2, 1, 3)).at[:, 1].set(0.5)
    >>> jax_cann.deform_conv2d(x, to_the_right, weight).tolist()
    [[[[0.5, 1.5, 1.0]]]]
    """
    image, shifts = checks.floats("x", x), checks.reals("offset", offset)
    kernel = checks.floats("weight", weight)
    checks.rank("x", image, "N, C, H, W")
    checks.rank("offset", shifts, "N, 2 * groups * kh * kw, Ho, Wo")
    checks.rank("weight", kernel, "outputs, C / groups, kh, kw")
    _check_channels(image, shifts, kernel)
    down, across = map(
        _Window,
        checks.fixed_sizes("x", image.shape[2:]),
        kernel.shape[2:],
        checks.pair("stride", stride, 1),
        checks.pair("padding", padding, 0),
        checks.pair("dilation", dilation, 1),
    )
    if min(down.size, across.size, down.steps, across.steps) < 1:
        raise ValueError(
            f"x of size {image.shape[2:]} is too small for a window of {kernel.shape[2:]} with"
            f" dilation {dilation} and padding {padding}"
        )
    checks.at_most("H * W", down.size * across.size, 2**31 - 1)
    batch, channels, steps = image.shape[0], shifts.shape[1], (down.steps, across.steps)
    checks.shaped("offset", shifts, (batch, channels, *steps), "the result's size")
    arrays: list[checks.Operand | None] = [image, shifts, kernel]
    for name, given, shape, why in (
        ("bias", bias, kernel.shape[:1], "with one for each output"),
        ("mask", mask, (batch, channels // 2, *steps), "with one factor for each offset"),
    ):
        arrays.append(checked := None if given is None else checks.data(name, given))
        if checked is not None:
            checks.shaped(name, checked, shape, why)
    dtype = call_dtype(*(each.dtype for each in arrays if each is not None))
    choice = select(Call("deform_conv2d", "deform_conv2d", dtype), lowering, target)
    return _convolve(arrays, down, across, dtype, choice)
