"""Native against pure JAX, on awkward shapes and wild values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jax_cann
from tests.support import (
    DTYPES,
    assert_close,
    assert_same_bits,
    normal,
    on_each_instruction_set,
    with_gradients,
)

pytestmark = pytest.mark.slow
quick = settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
sizes = st.sampled_from([3, 1, 0, 2, 4, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33])
few, sides = st.sampled_from([2, 1, 0, 3]), st.sampled_from([5, 1, 2, 3, 8, 17])
dtypes, seeds = st.sampled_from(DTYPES), st.integers(0, 2**16)
WILD_FLOATS = [np.nan, np.inf, -np.inf, 1e30, -1e30, 3e38, 2.0**31, -1, 1, 0]
WILD_INTEGERS = [-1, -(2**31), 2**31 - 1, 2**30, 0]


def sprinkled(seed, values, wild):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(values.shape) < 0.2, rng.choice(wild, values.shape), values)


def check(function, *moving, compare=assert_close):
    def run(lowering):
        return functools.partial(
            jax.jit(
                functools.partial(with_gradients, functools.partial(function, lowering=lowering))
            ),
            dy,
            *moving,
        )

    result = jax.eval_shape(functools.partial(function, lowering="jax"), *moving)
    dy = normal(9, result.shape, result.dtype)
    expected = run("jax")()
    for name, results in on_each_instruction_set(run("native")):
        compare(results, expected, name)


@quick
@given(
    st.sampled_from(
        [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]
    ),
    st.sampled_from(["zeros", "border", "reflection"]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
    st.tuples(few, sizes, sizes),
    st.tuples(sides, sides, sides),
    st.tuples(dtypes, dtypes),
    seeds,
)
def test_grid_sample(stencil, padding, flags, counts, image, types, seed):
    (axes, mode), (align, x_last, y_last), (n, c, points) = stencil, flags, counts
    x = normal(seed, (n, *image[:axes], c) if x_last else (n, c, *image[:axes]), types[0])
    with np.errstate(over="ignore"):
        grid = sprinkled(
            seed, normal(seed, (n, *[2] * (axes - 1), points, axes)), WILD_FLOATS
        ).astype(jnp.dtype(types[1]))
    options = {"align_corners": align, "channel_last": x_last, "output_channel_last": y_last}
    check(
        functools.partial(
            jax_cann.grid_sample, interpolation_mode=mode, padding_mode=padding, **options
        ),
        x,
        grid,
    )


@quick
@given(st.tuples(sizes, sizes, sizes, sizes, few), dtypes, seeds)
def test_stack_group_points(counts, dtype, seed):
    n, c, m, s, b = counts
    rng = np.random.default_rng(seed)
    integers = [
        sprinkled(seed + i, rng.integers(0, 9, shape), WILD_INTEGERS)
        for i, shape in enumerate([b, (m, s), b])
    ]
    # Only traced counts may be wild.
    group = jax.jit(jax_cann.stack_group_points, static_argnames="lowering")
    check(
        lambda x, lowering: group(x, *integers, lowering=lowering),
        normal(seed, (n, c), dtype),
    )


@quick
@given(
    st.tuples(few, sizes, sizes, few),
    st.tuples(sizes, sizes),
    st.booleans(),
    st.booleans(),
    dtypes,
    seeds,
)
def test_extract_glimpse(shape, size, centered, normalized, dtype, seed):
    offsets = sprinkled(seed, normal(seed, (shape[0], 2)) * (0.5 if normalized else 4), WILD_FLOATS)
    extract = functools.partial(
        jax_cann.extract_glimpse_v2,
        size=size,
        offsets=offsets,
        centered=centered,
        normalized=normalized,
    )
    check(extract, normal(seed, shape, dtype), compare=assert_same_bits)


@quick
@given(
    st.lists(sizes, max_size=3),
    st.floats(0, 1),
    st.integers(-(2**63), 2**64 - 1),
    st.integers(0, 2**62 - 1),
    dtypes,
)
def test_dropout(shape, p, seed, quarter_offset, dtype):
    x = sprinkled(0, normal(0, shape), WILD_FLOATS[:3]).astype(jnp.dtype(dtype))

    def drop(x, lowering):
        return jax_cann.drop_out_v3(x, p, seed, 4 * quarter_offset, lowering=lowering)

    check(lambda x, lowering: drop(x, lowering)[0], x)
    assert_same_bits(drop(x, "native")[1], drop(x, "jax")[1])


@quick
@given(sizes, sizes, dtypes, seeds)
def test_ger(m, n, dtype, seed):
    check(
        jax_cann.ger,
        sprinkled(seed, normal(seed, m), WILD_FLOATS[:3]).astype(jnp.dtype(dtype)),
        normal(seed, n, dtype),
    )
