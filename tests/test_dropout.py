import functools
import hashlib
import json
import math
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_cann import drop_out_v3, dropout, dropout_do_mask
from jax_cann._ops.dropout import portable, staged
from tests.support import (
    DTYPES,
    assert_independent_of_threads,
    assert_same_bits,
    normal,
    on_each_instruction_set,
)

CASES = json.loads((Path(__file__).parent / "data/dropout.json").read_text())["cases"]
ONES = np.ones(1000, np.float32)


def bits_of(mask, count):
    return np.unpackbits(np.asarray(mask), bitorder="little")[:count].astype(bool)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (0, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
        (2**32 - 1, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ],
)
def test_philox_known_answers(word, expected):
    word = jnp.uint32(word)
    assert " ".join(f"{int(w):08x}" for w in portable.philox((word, word), [word] * 4)) == expected


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['n']}-{case['p']}")
def test_the_mask_of_the_ascend_950(backend, case, x64):
    x = np.ones(case["n"], jnp.dtype(case["dtype"]))
    with jax.enable_x64(x64):
        y, mask = drop_out_v3(x, case["p"], case["seed"], case["offset"], lowering=backend)
    assert hashlib.sha256(np.asarray(mask).tobytes()).hexdigest() == case["mask_sha256"]
    kept = bits_of(mask, case["n"])
    assert kept.sum() == case["kept"]
    assert_same_bits(y, (kept * case["kept_value"]).astype(x.dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(40001, 8), (3, 5, 16), (7, 9), (2, 3, 2), ()], ids=str)
@pytest.mark.sampled
def test_any_shape_is_masked_in_row_major_order(backend, shape, dtype):
    x = normal(0, shape, dtype)
    y, mask = drop_out_v3(x, 0.3, 5, 8, lowering=backend)
    assert_same_bits(mask, drop_out_v3(x.ravel(), 0.3, 5, 8, lowering="native")[1])
    factor = bits_of(mask, x.size).reshape(shape) * (np.float32(1) / np.float32(0.7))
    assert_same_bits(y, (x.astype(np.float32) * factor).astype(x.dtype))
    assert_same_bits(dropout_do_mask(x, mask, 0.3, lowering=backend), y)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((3, 1_000_033), "float32"), ((1, 6_000_002), "float16"), ((2, 3_000_008), "bfloat16")],
)
@pytest.mark.usefixtures("each_kind_of_store")
def test_a_batch_larger_than_the_caches(shape, dtype):
    @jax.jit
    @jax.vmap
    def both_kernels(x):
        y, mask = drop_out_v3(x, 0.5, 5, lowering="native")
        return y, dropout_do_mask(x, mask, 0.5, lowering="native")

    x = normal(0, shape, dtype)
    kept = bits_of(drop_out_v3(x[0], 0.5, 5, lowering="native")[1], shape[1])
    expected = (x.astype(np.float32) * (2 * kept)).astype(x.dtype)
    for name, results in on_each_instruction_set(lambda: both_kernels(x)):
        assert_same_bits(results, (expected, expected), name)


@pytest.mark.parametrize(
    ("rows", "length", "dtype"),
    [
        (1, 257, "float32"),
        (1, 700_001, "float16"),
        (1, 700_002, "float32"),
        (1, 700_006, "bfloat16"),
        (1, 700_004, "float16"),
        (7, 100_008, "float32"),
        (7, 200_008, "bfloat16"),
    ],
)
@pytest.mark.usefixtures("quick_compilation")
def test_the_mask_in_stages_and_as_other_devices_draw_it(rows, length, dtype):
    """The offset's low half overflows from one block to the next."""
    x, seed, offset = np.ones((rows, length), jnp.dtype(dtype)), (9, 5), (3, 2**32 - 4)
    keep, stream = np.float32([0.75]), np.uint32([[*seed, *offset, rows]])
    y, mask = drop_out_v3(x, 0.25, 9 << 32 | 5, 2**34 - 4, lowering="native")
    for form in (portable, staged):
        draw = jax.jit(functools.partial(form.draw, shape=x.shape))
        own_y, own_mask = draw(x, keep, stream, np.arange(rows, dtype=np.uint32))
        assert_same_bits([own_y.astype(dtype), own_mask.ravel()], [y, mask[: own_mask.size]])


@pytest.mark.parametrize("length", [1001, 1002, 1008])
@pytest.mark.parametrize("axes", [(0, None, None), (None, 0, None), (None, None, 0)], ids=str)
@pytest.mark.usefixtures("quick_compilation")
def test_stages_keep_the_mask_under_vmap(axes, length):
    batches = normal(0, (2, 3, length)), np.float32([0.25, 0.5]), np.int32([4, 5])
    arguments = [a if axis == 0 else a[0] for a, axis in zip(batches, axes, strict=True)]
    pure, native = (
        jax.jit(jax.vmap(functools.partial(drop_out_v3, lowering=lowering), axes))
        for lowering in ("jax", "native")
    )
    assert "stablehlo.case" in pure.lower(*arguments).as_text()
    assert_same_bits(pure(*arguments), native(*arguments))


@pytest.mark.parametrize("count", [700_001, 700_002, 700_004, 700_008])
def test_the_same_bits_on_any_number_of_threads(count):
    x = normal(0, count, "bfloat16")
    assert_independent_of_threads(lambda: drop_out_v3(x, 0.4, 1, lowering="native"))


def test_float64_stays_float64_and_has_its_own_layout():
    x = normal(0, 1002, "float64")
    with jax.enable_x64():
        y, mask = drop_out_v3(x, 0.5, 3)
        # Both take two elements a thread: one for its dtype, the other for its count.
        assert_same_bits(mask, drop_out_v3(x.astype(np.float32), 0.5, 3)[1])
        assert_same_bits(y, x * 2 * bits_of(mask, 1002))


def test_infinities(backend):
    x = np.full(64, np.inf, np.float32)
    y, mask = drop_out_v3(x, 0.5, 0, lowering=backend)
    np.testing.assert_array_equal(y, np.where(bits_of(mask, 64), np.inf, np.nan))
    assert_same_bits(drop_out_v3(x, 0, 0, lowering=backend)[0], x)
    y, pull_back = jax.vjp(lambda x: drop_out_v3(x, 1, 0, lowering=backend)[0], x)
    assert_same_bits((y, *pull_back(x)), [np.zeros_like(x)] * 2)


@pytest.mark.parametrize("p", [-0.1, 1.5, np.nan, np.inf])
def test_a_traced_p_out_of_range(backend, p):
    y, mask = jax.jit(lambda p: drop_out_v3(ONES, p, 0, lowering=backend))(p)
    assert np.isnan(y).all()
    assert not mask.any()


def test_traced_values_do_not_recompile(lowering):
    run = jax.jit(functools.partial(drop_out_v3, lowering=lowering))
    for p, seed, offset in [(0.5, 1, 0), (0.25, -2, 8), (0.0, 3, 4), (1.0, 4, 4)]:
        assert_same_bits(run(ONES, p, seed, offset), drop_out_v3(ONES, p, seed, offset))
    assert run._cache_size() == 1


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (np.int64(2**40 + 5), 2**40 + 5),
        (np.array([2**63 + 1], np.uint64), 2**63 + 1),
        (np.int32(-7), 2**64 - 7),
        ((256, 5), 2**40 + 5),
        ([0, 2**40], 2**40),
        (np.array([1, 2**32 + 3]), 2**33 + 3),
        (lambda: jnp.int32(-7), -7),
        (lambda: jnp.array([2**32 - 1], jnp.uint32), 2**32 - 1),
        (lambda: jnp.array([3, 2**32 - 1], jnp.uint32), 2**34 - 1),
        (lambda: (jnp.int32(3), 2**32 + 1), 2**34 + 1),
        (lambda: [2, jnp.int32(-1)], 2**33 - 1),
    ],
)
def test_the_forms_of_a_seed(given, meant):
    given = given() if callable(given) else given
    assert_same_bits(drop_out_v3(ONES, 0.5, given), drop_out_v3(ONES, 0.5, meant))


def test_traced_64_bit_values():
    with jax.enable_x64():
        traced = jax.jit(drop_out_v3)(ONES, 0.5, np.int64(-(2**50)), np.uint64(2**60))
    assert_same_bits(traced, drop_out_v3(ONES, 0.5, -(2**50), (2**28, 0)))


@pytest.mark.parametrize("make_key", [jax.random.key, jax.random.PRNGKey])
def test_dropout_seeds_from_its_key(lowering, make_key):
    seed = jax.random.bits(make_key(3), (2,), np.uint32)
    y = dropout(ONES, 0.5, make_key(3), lowering=lowering)
    assert_same_bits(y, drop_out_v3(ONES, 0.5, int(seed[0]) << 32 | int(seed[1]))[0])


def test_dropout_that_is_off_needs_no_key_and_has_no_route():
    assert_same_bits(dropout(ONES, 0.5, deterministic=True, target="kirinx90"), ONES)
    assert_same_bits(dropout(ONES, 0, target="kirinx90"), ONES)


@pytest.mark.parametrize(
    "noise_shape", [(4, 1, 6), (5, 6), (4, 5, 1), (4, 1, 1), (1,), (4, 5, 6), ()], ids=str
)
@pytest.mark.sampled
def test_noise_shape(lowering, noise_shape):
    x, options = normal(0, (4, 5, 6)), {"noise_shape": list(noise_shape), "lowering": lowering}
    factor, expected_mask = drop_out_v3(np.ones(noise_shape, np.float32), 0.5, 1)
    y, pull_back, mask = jax.vjp(lambda x: drop_out_v3(x, 0.5, 1, **options), x, has_aux=True)
    assert_same_bits(mask, expected_mask)
    expected = x * np.asarray(factor)
    assert_same_bits([y, *pull_back(x), dropout_do_mask(x, mask, 0.5, **options)], [expected] * 3)


@pytest.mark.parametrize("noise_shape", [None, (64, 1, 128), (64, 1, 1)])
def test_the_gradient_saves_one_bit_for_each_element(lowering, noise_shape):
    x = jnp.ones((64, 32, 128))
    _, pull_back = jax.vjp(
        lambda x: drop_out_v3(x, 0.5, 1, noise_shape=noise_shape, lowering=lowering)[0], x
    )
    assert sum(saved.nbytes for saved in jax.tree.leaves(pull_back)) <= x.size // 8 + 64


def test_an_empty_array(lowering):
    for shape in [(0,), (0, 8), (3, 0)]:
        y, mask = drop_out_v3(np.ones(shape, np.float32), 0.5, 1, lowering=lowering)
        assert (y.shape, mask.shape) == (shape, (0,))


def kept_of(count, p, seed, offset=0, dtype="float32"):
    return bits_of(drop_out_v3(np.ones(count, jnp.dtype(dtype)), p, seed, offset)[1], count)


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.9])
def test_the_keep_rate(p):
    count = 2**21
    assert abs(kept_of(count, p, 11).mean() - (1 - p)) < 4 * math.sqrt(p * (1 - p) / count)


def strongest_correlation(a, b):
    """At any shift, in standard deviations."""
    a, b = (np.fft.rfft(2.0 * kept - 1, 2**22) for kept in (a, b))
    return abs(np.fft.irfft(a * b.conj())).max() / math.sqrt(10**6)


def test_neighbouring_seeds_are_independent():
    masks = [kept_of(10**6, 0.5, seed) for seed in (0, 1, 2**32)]
    assert max(strongest_correlation(masks[0], other) for other in masks[1:]) < 6


@pytest.mark.parametrize(
    ("count", "dtype"),
    [(10**6, "float32"), (10**6, "float16"), (10**6 + 1, "float32"), (10**6 + 2, "float32")],
)
def test_the_documented_step_gives_independent_masks(count, dtype):
    step = 8 * math.ceil(count / 319488)
    first, too_near, safe = (kept_of(count, 0.5, 1, offset, dtype) for offset in (0, 4, step))
    assert strongest_correlation(first, safe) < 6 < strongest_correlation(first, too_near)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: drop_out_v3(ONES, 1.5, 0), ValueError, r"p .* \[0, 1\], got 1.5"),
        (lambda: drop_out_v3(ONES, np.float32("nan"), 0), ValueError, "got nan"),
        (lambda: drop_out_v3(ONES, [0.1, 0.2], 0), ValueError, "p must be one number"),
        (lambda: drop_out_v3(ONES, "0.1", 0), TypeError, "p must be an array, got str"),
        (lambda: drop_out_v3(ONES, 0.5, 1.0), TypeError, "seed .* must hold integers"),
        (lambda: drop_out_v3(ONES, 0.5, 2**64), ValueError, "seed must fit in 64 bits"),
        (lambda: drop_out_v3(ONES, 0.5, [1, 2, 3]), ValueError, "one integer or a pair"),
        (lambda: drop_out_v3(ONES, 0.5, jax.random.key(0)), TypeError, "dropout takes keys"),
        (lambda: drop_out_v3(ONES, 0.5, 0, 6), ValueError, "multiple of 4.*got 6"),
        (lambda: drop_out_v3(ONES, 0.5, 0, -4), ValueError, "multiple of 4 from 0.*got -4"),
        (lambda: drop_out_v3(ONES.astype(int), 0.5, 0), TypeError, "x has dtype int64.*astype"),
        (lambda: drop_out_v3(ONES, 0.5, 0, noise_shape=[3]), ValueError, "must broadcast"),
        (lambda: drop_out_v3(ONES, 0.5, 0, noise_shape=[None]), TypeError, "sequence of integers"),
        (lambda: dropout(ONES, 0.5), ValueError, "needs a key"),
        (lambda: dropout(ONES, 0.5, 42), TypeError, r"PRNG key, such as jax.random.key\(0\)"),
        (lambda: dropout(ONES, 0.5, jax.random.split(jax.random.key(0))), ValueError, "one key"),
        (lambda: dropout_do_mask(ONES, ONES > 0, 0.5), TypeError, "uint8"),
        (lambda: dropout_do_mask(ONES, np.ones(125, np.uint8), 0.5), ValueError, r"\(128,\)"),
        (
            lambda: jax.eval_shape(lambda: drop_out_v3(jnp.ones((2**16, 2**16)), 0.5, 0)),
            ValueError,
            "at most 4,294,967,295",
        ),
    ],
)
def test_bad_arguments_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_traced_offset_that_is_no_multiple_of_4_acts_as_a_bad_p(lowering):
    draw = jax.jit(lambda step: drop_out_v3(ONES, 0.5, 1, step, lowering=lowering))
    for step in range(8):
        y, mask = draw(step)
        if step % 4:
            assert (np.isnan(y).all(), mask.any()) == (True, False)
        else:
            assert_same_bits((y, mask), drop_out_v3(ONES, 0.5, 1, step))
