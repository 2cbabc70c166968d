"""The rules with many parameters, on seeded draws of them, with operands in any layout."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.export.support import check, disguised

DTYPES = ["float32"] * 4 + ["float16", "int32", "int8", "uint8", "int16", "uint32"]
MODES = ["clip", "fill", "promise_in_bounds"]


def ints(rng, low, high, count=None):
    return np.asarray(rng.integers(low, high + 1, count)).tolist()


def some(rng, items, share=0.5):
    return [item for item in items if rng.random() < share]


def shuffled(rng, items):
    return [list(items)[i] for i in rng.permutation(len(items))]


def draw_dot(rng, dtype):
    size = {label: ints(rng, 1, 3) for label in "abkmnpqs"}
    batch, summed = some(rng, "ab"), some(rng, "ks", 0.7)
    left, right = (shuffled(rng, batch + summed + some(rng, own)) for own in ("mn", "pq"))
    numbers = [
        [[side.index(a) for a in axes] for side in (left, right)] for axes in (summed, batch)
    ]
    wide = rng.choice([dtype, "float32" if "float" in dtype else "int32"])
    wide = dtype if dtype == "uint32" else str(wide)
    function = functools.partial(
        lax.dot_general, dimension_numbers=numbers, preferred_element_type=wide
    )
    return function, [([size[a] for a in side], dtype) for side in (left, right)]


def draw_convolution(rng, dtype):
    rank, groups = int(rng.choice([0, 1, 2, 2, 2, 3])), ints(rng, 1, 2)
    by_batch = groups > 1 and rng.random() < 0.3
    inputs, is_spread = ints(rng, 1, 2), rng.random() < 0.4
    x = [
        groups * 2 if by_batch else ints(rng, 1, 2),
        inputs * (1 if by_batch else groups),
        *ints(rng, 3, 6, rank),
    ]
    kernel = [groups * ints(rng, 1, 2), inputs, *ints(rng, 1, 3, rank)]
    orders = [shuffled(rng, range(rank + 2)) for _ in range(3)]
    function = functools.partial(
        lax.conv_general_dilated,
        window_strides=ints(rng, 1, 1 if is_spread and rng.random() < 0.8 else 3, rank),
        padding=[ints(rng, -1 if rng.random() < 0.2 else 0, 3, 2) for _ in range(rank)],
        lhs_dilation=ints(rng, 1, 3 if is_spread else 1, rank),
        rhs_dilation=ints(rng, 1, 2, rank),
        dimension_numbers=lax.ConvDimensionNumbers(*map(tuple, orders)),
        **{"batch_group_count" if by_batch else "feature_group_count": groups},
    )
    shapes = [
        [shape[a] for a in np.argsort(order)]
        for shape, order in zip((x, kernel), orders, strict=False)
    ]
    return function, [(shape, dtype) for shape in shapes]


def draw_window(rng, dtype):
    shape = ints(rng, 2, 6, ints(rng, 1, 5))
    active = [rng.random() < 0.6 for _ in shape]

    def each(low, high, otherwise=1, share=1.0):
        return [ints(rng, low, high) if a and rng.random() < share else otherwise for a in active]

    limits = (-np.inf, np.inf) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    start, op = [
        (0, lax.add),
        (limits[0], lax.max),
        (limits[1], lax.min),
        (limits[0], lambda a, b: lax.max(b, a)),
    ][ints(rng, 0, 3)]
    window, strides = each(1, 3), each(1, 3)
    # XLA aborts on negative padding under a window of one element.
    padding = list(zip(each(0, 2, 0, 0.6), each(-(max(window) > 1), 2, 0, 0.6), strict=True))
    dilations = each(1, 2, share=0.2), each(1, 2, share=0.2)
    start = np.array(start, dtype)
    return lambda x: lax.reduce_window(x, start, op, window, strides, padding, *dilations), [
        (shape, dtype)
    ]


def draw_pad(rng, dtype):
    shape = ints(rng, 2, 4, ints(rng, 1, 3))
    config = [(ints(rng, -1, 2), ints(rng, -1, 2), ints(rng, 0, 2)) for _ in shape]
    return functools.partial(lax.pad, padding_config=config), [(shape, dtype), ([], dtype)]


def some_windows(rng):
    """What a gather and a scatter share."""
    shape = ints(rng, 1, 4, ints(rng, 1, 4))
    batching = some(rng, shuffled(rng, range(len(shape)))[1:], 0.3)
    batching.sort()
    others = [axis for axis in range(len(shape)) if axis not in batching]
    indexed = shuffled(rng, others)[: ints(rng, 1, len(others))]
    window = [1 if axis in batching else ints(rng, 1, size) for axis, size in enumerate(shape)]
    dropped = some(rng, [axis for axis in others if window[axis] == 1], 0.7)
    labels = shuffled(rng, batching + [-1] * ints(rng, 0, 2))
    batch = [ints(rng, 1, 3) if label < 0 else shape[label] for label in labels]
    kept = [window[axis] for axis in others if axis not in dropped]
    places = sorted(shuffled(rng, range(len(batch) + len(kept)))[: len(kept)])
    sizes = iter(kept), iter(batch)
    taken = [next(sizes[place not in places]) for place in range(len(batch) + len(kept))]
    numbers = map(tuple, (places, dropped, indexed, batching, [labels.index(a) for a in batching]))
    indices = ([*batch, len(indexed)], str(rng.choice(["int32", "int32", "uint8", "uint32"])))
    return shape, indices, list(numbers), window, taken


def smaller(indices):
    """So that most are in range."""
    return lax.div(indices, np.array(2, indices.dtype)) - (indices < 0) * (indices // 2)


def draw_gather(rng, dtype):
    shape, indices, numbers, window, _ = some_windows(rng)
    how = {"mode": str(rng.choice(MODES)), "fill_value": [None, 5][ints(rng, 0, 1)]}

    def gather(x, indices):
        return lax.gather(x, smaller(indices), lax.GatherDimensionNumbers(*numbers), window, **how)

    return gather, [(shape, dtype), indices]


def draw_scatter(rng, dtype):
    shape, indices, numbers, _, taken = some_windows(rng)
    name, mode = rng.choice(["", "_add", "_sub", "_mul", "_min", "_max"]), str(rng.choice(MODES))

    def scatter(x, indices, updates):
        # Which of several updates to one element stays is not defined.
        updates = updates if name else jnp.full_like(updates, updates.max())
        given = x, smaller(indices), updates, lax.ScatterDimensionNumbers(*numbers)
        return getattr(lax, f"scatter{name}")(*given, mode=mode)

    return scatter, [(shape, dtype), indices, (taken, dtype)]


def draw_dynamic_slice(rng, dtype):
    shape = ints(rng, 1, 5, ints(rng, 1, 3))
    window = [ints(rng, 1, size) for size in shape]

    def both(x, update, starts):
        return lax.dynamic_slice(x, starts, window), lax.dynamic_update_slice(x, update, starts)

    return both, [(shape, dtype), (window, dtype), ([len(shape)], "int32")]


def draw_reshape(rng, dtype):
    factors = ints(rng, 1, 3, 5)
    old, new = (
        [int(np.prod(part)) for part in np.split(each, sorted(ints(rng, 0, 5, 3)))]
        for each in (factors, factors if rng.random() < 0.7 else factors[::-1])
    )
    order = shuffled(rng, range(4)) if rng.random() < 0.2 else None
    return lambda x: lax.reshape(x, new, order), [(old, dtype)]


def draw_along_an_axis(rng, dtype):
    shape = ints(rng, 1, 5, ints(rng, 1, 3))
    axis, reverse = ints(rng, 0, len(shape) - 1), bool(rng.random() < 0.5)
    axes, k, keys = some(rng, range(len(shape))), ints(rng, 1, shape[axis]), ints(rng, 1, 2)

    def everything(x, y):
        return (
            [op(x, axis, reverse) for op in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin)],
            [op(x, axes) for op in (lax.reduce_sum, lax.reduce_max, lax.reduce_min)],
            lax.reduce_prod(x if "int" in dtype else jnp.sign(x), axes),
            [op(x, axis, "int32") for op in (lax.argmax, lax.argmin)],
            lax.top_k(x, k, axis=axis),
            lax.sort((x, y, lax.broadcasted_iota("int32", shape, axis)), axis, num_keys=keys),
            lax.split(x, [k, shape[axis] - k], axis),
            jnp.unstack(x, axis=axis),
            jnp.concatenate([x, y, x], axis),
            jnp.stack([x, y], axis),
            jnp.tile(x, k),
            lax.rev(x, axes),
            lax.slice_in_dim(x, k - 1, None, 2, axis),
        )

    return everything, [(shape, dtype)] * 2


DRAWS = {
    name.removeprefix("draw_"): draw
    for name, draw in dict(globals()).items()
    if name.startswith("draw_")
}


def case(name, seed):
    """Some operands are inputs and some constants."""
    rng = np.random.default_rng(seed)
    function, types = DRAWS[name](rng, str(rng.choice(DTYPES)))
    arrays, reveals = zip(*(disguised(rng, *each) for each in types), strict=True)
    is_input = [rng.random() < 0.7 for _ in arrays]
    is_input[ints(rng, 0, len(arrays) - 1)] = True

    def of_inputs(inputs):
        given = iter(inputs)
        operands = [next(given) if flag else a for flag, a in zip(is_input, arrays, strict=True)]
        return function(*(reveal(x) for reveal, x in zip(reveals, operands, strict=True)))

    return of_inputs, [a for flag, a in zip(is_input, arrays, strict=True) if flag]


@pytest.mark.parametrize("first", range(0, 24, 6))
@pytest.mark.parametrize("name", DRAWS)
def test_a_rule_over_its_parameters(name, first):
    functions, inputs = zip(*(case(name, seed) for seed in range(first, first + 6)), strict=True)
    check(lambda *each: [f(x) for f, x in zip(functions, each, strict=True)], *inputs)
