"""Calls that reach each way of launching a CUDA kernel, against pure JAX on the CPU.

They matter under `--cuda`. Without it they hold the CPU kernels to the same results.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_cann
from tests.detection import test_attention as attention
from tests.detection.test_roi_align import boxes_in
from tests.detection.test_roi_align import everything as pooled
from tests.grid_sample.inputs import laid_out, scattered
from tests.support import assert_close, assert_same_bits, normal, uniform, with_gradients

pytestmark = pytest.mark.usefixtures("quick_compilation")


def both(function, *arguments):
    """The function takes the lowering first."""
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(functools.partial(function, "jax"))(*arguments)
    return jax.jit(functools.partial(function, "native"))(*arguments), expected


@pytest.mark.parametrize(
    ("channels", "layouts", "dtype", "mode", "sizes", "points"),
    [
        pytest.param(3, (False, False), "float32", "bilinear", (9, 11), (17, 19), id="planes"),
        pytest.param(70, (False, False), "float16", "bilinear", (9, 11), (1, 5), id="parts"),
        pytest.param(64, (True, True), "float32", "bilinear", (9, 11), (7, 9), id="packs of 4"),
        pytest.param(264, (True, True), "bfloat16", "bicubic", (5, 6), (3, 3), id="packs of 8"),
        pytest.param(19, (True, True), "float32", "nearest", (4, 5, 6), (2, 3, 7), id="odd rows"),
        pytest.param(32, (False, False), "bfloat16", "bilinear", (4, 5), (7, 9), id="repacked"),
        pytest.param(9, (False, True), "float32", "bilinear", (3, 4, 5), (2, 3, 7), id="to rows"),
        pytest.param(8, (True, False), "float32", "bilinear", (9, 11), (1, 1), id="one point"),
    ],
)
def test_sampling(channels, layouts, dtype, mode, sizes, points):
    x_last, y_last = layouts
    x = laid_out(normal(0, (3, channels, *sizes), dtype), x_last)
    dy = laid_out(normal(2, (3, channels, *points), dtype), y_last)

    def run(lowering, *arrays):
        options = {"channel_last": x_last, "output_channel_last": y_last, "lowering": lowering}
        sample = functools.partial(jax_cann.grid_sample, normalized=False, **options)
        return with_gradients(lambda x, grid: sample(x, grid, mode), *arrays)

    assert_close(*both(run, dy, x, scattered(3, points, sizes)))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_half_gradient_is_summed_in_float32(dtype):
    """In a half type, adding 1 stops changing the sum at 256 or 2,048."""
    x, count = jnp.ones((1, 1, 1, 1), dtype), 8192
    grid, indices = np.zeros((1, 1, count, 2), np.float32), np.zeros((1, count), np.int32)
    for call in (
        lambda x: jax_cann.grid_sample(x, grid, lowering="native"),
        lambda x: jax_cann.roi_align(x, np.zeros((count, 5)), 1, lowering="native"),
        lambda x: jax_cann.multi_scale_deformable_attn(
            x,
            [(1, 1)],
            grid.reshape(1, count, 1, 1, 1, 2) + 0.5,
            np.ones((1, count, 1, 1, 1)),
            lowering="native",
        ),
        lambda x: jax_cann.stack_group_points(x[0, 0], [1], indices, [1], lowering="native"),
    ):
        y, pull_back = jax.vjp(call, x)
        assert pull_back(jnp.ones_like(y))[0].item() == count


def test_arguments_shared_along_alternate_axes():
    def run(lowering, *arrays):
        sample = functools.partial(jax_cann.grid_sample, lowering=lowering)
        for axes in [(0, None), (None, 0), (None, 0), (0, None)]:
            sample = jax.vmap(sample, axes)
        return with_gradients(sample, *arrays)

    x, grid = normal(0, (2, 3, 2, 4, 3, 5)), uniform(1, (5, 2, 2, 1, 3, 2))
    assert_close(*both(run, normal(2, (2, 5, 2, 3, 2, 4, 1, 3)), x, grid))


@pytest.mark.parametrize(
    ("channels", "samples", "dtype"), [(32, 16, "float32"), (40, 1, "bfloat16"), (3, 5, "float16")]
)
def test_grouping_over_many_clouds(channels, samples, dtype):
    random = np.random.default_rng(0)
    point_counts, row_counts = random.integers(0, 9, (2, 70))
    indices = random.integers(-1, 8, (row_counts.sum() + 3, samples))
    features = normal(0, (point_counts.sum(), channels), dtype)

    def run(lowering, *arrays):
        integers = point_counts, indices, row_counts
        return with_gradients(
            lambda x: jax_cann.stack_group_points(x, *integers, lowering=lowering), *arrays
        )

    assert_close(*both(run, normal(1, (len(indices), channels, samples), dtype), features))


@pytest.mark.parametrize(
    ("count", "dtype"),
    [
        (4096, "float32"),
        (4104, "float16"),
        (4100, "bfloat16"),
        (4098, "float32"),
        (4097, "float16"),
    ],
)
def test_dropout_of_rows_that_start_anywhere(count, dtype):
    def run(lowering, x, seeds):
        drop = functools.partial(jax_cann.drop_out_v3, lowering=lowering)
        y, mask = jax.vmap(drop, (0, None, 0))(x, 0.5, seeds)
        again = functools.partial(jax_cann.dropout_do_mask, p=0.5, lowering=lowering)
        return mask, y.astype(np.float32) + 0, jax.vmap(again)(x, mask).astype(np.float32) + 0

    assert_same_bits(*both(run, normal(0, (3, count), dtype), np.arange(3, dtype=np.uint32)))


def test_clouds_larger_than_a_block_holds_in_registers():
    counts = np.array([8193, 5, 9500, 8192])
    # On a lattice, many gaps tie. The far points are last in their clouds.
    xyz = np.round(4 * uniform(0, (2, counts.sum(), 3)))
    xyz[:, np.cumsum(counts) - 1] *= 9
    xyz[:, 17_000] = np.nan

    def run(lowering, xyz):
        sample = functools.partial(jax_cann.stack_furthest_point_sample, lowering=lowering)
        return jax.vmap(lambda xyz: sample(xyz, counts, 12))(xyz)

    assert_same_bits(*both(run, xyz))


@pytest.mark.parametrize("nsample", [1, 31, 200])
def test_balls_that_fill_within_a_ballot_or_never(nsample):
    xyz, centres = uniform(0, (700, 3)), uniform(1, (21, 3), 1.5)

    def run(lowering, xyz, centres):
        counts = [129, 0, 571], [9, 2, 10]
        return jax_cann.stack_ball_query(
            xyz, counts[0], centres, counts[1], 1.0, nsample, lowering=lowering
        )

    assert_same_bits(*both(run, xyz, centres))


def test_a_replayed_program_reads_its_new_arguments():
    """On a GPU, XLA records a run of kernels as a command buffer, and replays it."""

    def run(lowering, x, grid, seed):
        def loss(x):
            for _ in range(3):
                x = jax_cann.grid_sample(x, grid, lowering=lowering)
                x = jax_cann.drop_out_v3(x, 0.25, seed, lowering=lowering)[0]
            return x.sum()

        return jax.grad(loss)(x)

    native, pure = (jax.jit(functools.partial(run, name)) for name in ("native", "jax"))
    for seed in range(4):
        arguments = normal(seed, (2, 3, 6, 8)), uniform(seed, (2, 6, 8, 2)), np.uint32(seed)
        assert_close(native(*arguments), pure(*arguments))


@pytest.mark.parametrize(("depth", "dtype"), [(32, "float32"), (5, "float32"), (136, "bfloat16")])
def test_attention(depth, dtype):
    def run(lowering, *arrays):
        return attention.everything(attention.LEVELS, lowering)(*arrays)

    assert_close(*both(run, *attention.inputs(depth=depth, dtype=dtype)))


@pytest.mark.parametrize(("ratio", "channel_last"), [(2, False), (0, True)])
def test_roi_align(ratio, channel_last):
    def run(lowering, *arrays):
        return pooled(*arrays, 3, 1.0, ratio, channel_last=channel_last, lowering=lowering)

    assert_close(*both(run, normal(0, (24, 5, 3, 3)), normal(1, (2, 5, 9, 11)), boxes_in(2, 9, 11)))


@pytest.mark.parametrize("k", [3, 40])
def test_knn(k):
    def run(lowering, xyz):
        return jax_cann.stack_knn(xyz, [30, 270], xyz[:70], [9, 61], k, lowering=lowering)

    assert_close(*both(run, np.round(uniform(0, (300, 3), 4))))
