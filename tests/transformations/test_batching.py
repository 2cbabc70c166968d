import itertools
import re

import jax
import numpy as np
import pytest

import jax_cann
from tests.support import assert_close, custom_calls, normal, uniform
from tests.transformations.table import every_row, squared


def subsets(count):
    return [mapped for mapped in itertools.product([False, True], repeat=count) if any(mapped)]


def slices_and_stack(row, mapped, size=3, axis=0):
    """The arguments of each step of a loop, and the same stacked for vmap."""
    drawn = [row.arguments(seed) for seed in range(size)]
    steps = [
        [a if m else a0 for a, a0, m in zip(each, drawn[0], mapped, strict=True)] for each in drawn
    ]
    stacked = [
        np.stack(values, axis) if is_mapped else values[0]
        for values, is_mapped in zip(zip(*steps, strict=True), mapped, strict=True)
    ]
    return steps, stacked, tuple(axis if is_mapped else None for is_mapped in mapped)


@every_row
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.sampled
def test_vmap_over_every_subset_is_a_loop(row, lowering, axis):
    function = row.function(lowering)
    for mapped in subsets(len(row.arguments())):
        steps, stacked, axes = slices_and_stack(row, mapped, axis=axis)
        expected = np.stack([function(*step) for step in steps])
        assert_close(jax.jit(jax.vmap(function, axes))(*stacked), expected, str(mapped))
        assert len(custom_calls(jax.vmap(function, axes), *stacked)) == (lowering == "native")


@every_row
@pytest.mark.sampled
def test_vmap_of_grad_and_grad_of_vmap(row, lowering):
    function, argnums = row.function(lowering), tuple(range(row.moving))
    gradient = jax.jit(jax.grad(squared(function), argnums))
    count = len(row.arguments())
    for mapped in [m for m in subsets(count) if sum(m) in (1, count)]:
        steps, stacked, axes = slices_and_stack(row, mapped)
        each = [np.stack(parts) for parts in zip(*(gradient(*step) for step in steps), strict=True)]
        assert_close(jax.vmap(gradient, axes)(*stacked), each, str(mapped))
        summed = [g if is_mapped else g.sum(0) for g, is_mapped in zip(each, mapped, strict=False)]
        of_vmap = jax.jit(jax.grad(squared(jax.vmap(function, axes)), argnums))
        assert_close(of_vmap(*stacked), summed, str(mapped))


@every_row
@pytest.mark.sampled
def test_nested_vmap_over_different_arguments(row, lowering):
    function, count = row.function(lowering), len(row.arguments())
    _, (first, *_), outer = slices_and_stack(row, [True] + [False] * (count - 1), size=2)
    steps, (_, *others), inner = slices_and_stack(row, [False] + [True] * (count - 1))
    nested = jax.vmap(jax.vmap(function, inner), outer)

    def loop(first):
        return jax.numpy.array([[function(x, *step[1:]) for step in steps] for x in first])

    assert_close(nested(first, *others), loop(first))
    assert_close(jax.grad(squared(nested))(first, *others), jax.grad(squared(loop))(first))


@every_row
@pytest.mark.sampled
def test_vmap_of_size_0(row, lowering):
    arguments = row.arguments()
    function = row.function(lowering)
    for mapped in range(len(arguments)):
        axes = tuple(0 if index == mapped else None for index in range(len(arguments)))
        given = [
            a if axis is None else np.asarray(a)[None][:0]
            for a, axis in zip(arguments, axes, strict=True)
        ]
        assert jax.vmap(function, axes)(*given).shape == (0, *function(*arguments).shape)
        assert_close(jax.grad(squared(jax.vmap(function, axes)))(*given), 0 * given[0])


@pytest.mark.parametrize(
    ("function", "shared", "mapped"),
    [
        (jax_cann.grid_sample, normal(0, (1, 4, 256, 256)), uniform(1, (50, 1, 2, 2, 2))),
        (
            lambda x, o, **how: jax_cann.extract_glimpse_v2(x, (2, 2), o, noise="zero", **how),
            normal(0, (1, 256, 256, 4)),
            uniform(1, (50, 1, 2)),
        ),
        (
            lambda x, i, **how: jax_cann.stack_group_points(x, [2**16], i, [2], **how),
            normal(0, (2**16, 4)),
            np.ones((50, 2, 2), np.int32),
        ),
    ],
    ids=["grid_sample", "extract_glimpse_v2", "stack_group_points"],
)
def test_a_shared_input_is_not_copied(lowering, function, shared, mapped):
    many = jax.vmap(lambda x, each: function(x, each, lowering=lowering), (None, 0))
    for transformed in (many, jax.grad(squared(many))):
        compiled = jax.jit(transformed).lower(shared, mapped).compile()
        allowed = 0.1 if lowering == "native" else 2.1
        assert compiled.memory_analysis().temp_size_in_bytes < allowed * shared.nbytes
        assert not re.search(r"f32\[50,[\d,]*(256|65536)", compiled.as_text())
