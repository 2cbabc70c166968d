"""On eight host devices."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jax_cann
from tests.support import assert_close, assert_same_bits, normal, uniform
from tests.transformations.table import ROWS, every_row, squared

GRID_SAMPLE, GROUP, DROPOUT, _, GER, *_ = ROWS
KINDS = ["automatic", "explicit", "shard_map"]


def mesh_of(kind, shape=(8,), names=("n",)):
    axis_type = AxisType.Explicit if kind == "explicit" else AxisType.Auto
    return jax.make_mesh(shape, names, (axis_type,) * len(shape))


def with_gradient(function, moving):
    return lambda *a: (function(*a), jax.grad(squared(function), tuple(range(moving)))(*a))


def check(function, moving, arguments, mesh, specs, out_spec=None):
    """Compares with the unsharded call, and returns the compiled module."""
    expected = jax.jit(with_gradient(function, moving))(*arguments)
    if out_spec is not None:
        function = jax.shard_map(function, mesh=mesh, in_specs=tuple(specs), out_specs=out_spec)
    placed = [
        jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip(arguments, specs, strict=True)
    ]
    compiled = jax.jit(with_gradient(function, moving)).lower(*placed).compile()
    assert_close(compiled(*placed), expected)
    return compiled.as_text()


def assert_runs_on_shards(text, lowering, whole_size):
    assert not re.search("all-gather|all-to-all", text)
    results = re.findall(r"= \(?\w+\[([\d,]*)\].* custom-call\(.*jax_cann_", text)
    assert bool(results) == (lowering == "native")
    assert not any(str(whole_size) in shape.split(",") for shape in results)


@pytest.mark.parametrize(
    "row", [row for row in ROWS if row.shards_freely], ids=lambda row: row.name
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_sharded_batch(row, lowering, kind):
    if (row, kind) == (DROPOUT, "shard_map"):
        pytest.skip("each shard draws a mask of its own: see test_dropout_in_shard_map")
    arguments = row.arguments(n=48)
    specs = [P("n") if index in row.batched else P() for index in range(len(arguments))]
    out_spec = P("n") if kind == "shard_map" else None
    text = check(row.function(lowering), row.moving, arguments, mesh_of(kind), specs, out_spec)
    # On automatic axes XLA splits a custom call along batch axes only, and ger's rows are none.
    if (row, kind, lowering) != (GER, "automatic", "native"):
        assert_runs_on_shards(text, lowering, 48)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sharded_batch_that_pure_jax_samples_in_stages(kind):
    arguments = normal(0, (48, 9, 13, 15)), uniform(1, (48, 19, 17, 2), 1.2)
    out_spec = P("n") if kind == "shard_map" else None
    text = check(GRID_SAMPLE.function("jax"), 2, arguments, mesh_of(kind), [P("n")] * 2, out_spec)
    assert " conditional(" in text
    assert_runs_on_shards(text, "jax", 48)


@every_row
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first_is_shared", [False, True])
@pytest.mark.sampled
def test_a_sharded_vmap(row, lowering, kind, first_is_shared):
    stacked = [np.stack(values) for values in zip(*map(row.arguments, range(16)), strict=True)]
    axes = [None if first_is_shared else 0] + [0] * (len(stacked) - 1)
    arguments = [a[0] if axis is None else a for a, axis in zip(stacked, axes, strict=True)]
    specs = [P() if axis is None else P("n") for axis in axes]
    function = jax.vmap(row.function(lowering), axes)
    text = check(
        function,
        row.moving,
        arguments,
        mesh_of(kind),
        specs,
        P("n") if kind == "shard_map" else None,
    )
    assert_runs_on_shards(text, lowering, 16)


@pytest.mark.parametrize("kind", KINDS[1:])
@pytest.mark.parametrize(
    ("x_spec", "grid_spec", "y_spec"),
    [
        (P(), P(None, "a"), P(None, None, "a")),
        (P(None, "a"), P(), P(None, "a")),
        (P("b", "a"), P("b"), P("b", "a")),
        (P(None, "b"), P(None, "a"), P(None, "b", "a")),
    ],
    ids=["points", "channels", "batch and channels", "points and channels"],
)
@pytest.mark.sampled
def test_sharded_points_and_channels(lowering, kind, x_spec, grid_spec, y_spec):
    arguments = normal(0, (2, 12, 3, 5)), uniform(1, (2, 28, 3, 2))
    mesh, out_spec = mesh_of(kind, (4, 2), ("a", "b")), y_spec if kind == "shard_map" else None
    text = check(GRID_SAMPLE.function(lowering), 2, arguments, mesh, [x_spec, grid_spec], out_spec)
    assert_runs_on_shards(text, lowering, 28 if "a" in grid_spec else 12)


@every_row
@pytest.mark.parametrize(
    "types",
    [(AxisType.Auto,) * 2, (AxisType.Explicit,) * 2, (AxisType.Explicit, AxisType.Auto)],
    ids=["automatic", "explicit", "mixed"],
)
@pytest.mark.sampled
def test_any_other_sharding_is_still_right(row, lowering, types):
    arguments = row.arguments(n=6)
    mesh = jax.make_mesh((2, 4), ("a", "b"), types)

    def spec(array, turn):
        free = {"a": 2, "b": 4}
        chosen = {}
        for axis in range(array.ndim)[:: 1 if turn else -1]:
            name = next(
                (name for name, size in free.items() if array.shape[axis] % size == 0), None
            )
            chosen[axis] = name
            free.pop(name, None)
        return P(*(chosen[axis] for axis in range(array.ndim)))

    for turn in range(2):
        specs = [spec(array, (index + turn) % 2) for index, array in enumerate(arguments)]
        check(row.function(lowering), row.moving, arguments, mesh, specs)


@every_row
def test_a_batch_that_the_devices_do_not_divide(row):
    """XLA pads the shards. Only the mapped arguments have the axis."""
    stacked = [np.stack(values) for values in zip(*map(row.arguments, range(5)), strict=True)]
    many = jax.vmap(row.function("native"), [None] + [0] * (len(stacked) - 1))
    mesh = mesh_of("automatic")

    def unevenly(*arguments):
        return jax.lax.with_sharding_constraint(many(*arguments), NamedSharding(mesh, P("n")))

    arguments = stacked[0][0], *stacked[1:]
    assert_close(
        jax.jit(with_gradient(unevenly, 1))(*arguments), with_gradient(many, 1)(*arguments)
    )


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("shape", [(8, 170_008), (24, 40), (8, 7)], ids=str)
@pytest.mark.sampled
def test_sharded_dropout_draws_the_unsharded_mask(lowering, kind, shape, dtype):
    def function(x):
        y, mask = jax_cann.drop_out_v3(x, 0.5, 9, 2**34 - 4, lowering=lowering)
        shared = jax_cann.drop_out_v3(x, 0.5, 9, noise_shape=(shape[0], 1), lowering=lowering)
        return y, mask, jax_cann.dropout_do_mask(x, mask, 0.5, lowering=lowering), shared

    x = normal(0, shape, dtype)
    assert_same_bits(
        jax.jit(function)(jax.device_put(x, NamedSharding(mesh_of(kind), P("n")))), function(x)
    )


def test_dropout_in_shard_map(lowering):
    def on_shard(x):
        key = jax.random.fold_in(jax.random.key(0), jax.lax.axis_index("n"))
        return jax_cann.dropout(x, 0.5, key, lowering=lowering)

    x = normal(0, (8, 50))
    sharded = jax.shard_map(on_shard, mesh=mesh_of("shard_map"), in_specs=P("n"), out_specs=P("n"))
    assert_close(
        jax.jit(with_gradient(sharded, 1))(x),
        with_gradient(jax.vmap(on_shard, axis_name="n"), 1)(x),
    )


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
@pytest.mark.sampled
def test_sharded_glimpses_get_the_unsharded_noise(lowering, kind, noise):
    def function(x, offsets):
        return jax_cann.extract_glimpse_v2(x, (4, 4), offsets, noise=noise, lowering=lowering)

    arguments = normal(0, (48, 5, 4, 2)), uniform(1, (48, 2))
    assert_runs_on_shards(check(function, 1, arguments, mesh_of(kind), [P("n")] * 2), lowering, 48)


def test_stacked_clouds_in_shard_map(lowering):
    shards = [GROUP.arguments(seed) for seed in range(8)]
    function = GROUP.function(lowering)
    sharded = jax.shard_map(function, mesh=mesh_of("shard_map"), in_specs=P("n"), out_specs=P("n"))
    results = jax.jit(with_gradient(sharded, 1))(*map(np.concatenate, zip(*shards, strict=True)))
    each = [with_gradient(function, 1)(*shard) for shard in shards]
    assert_close(results, jax.tree.map(lambda *parts: np.concatenate(parts), *each))


@every_row
@pytest.mark.sampled
def test_second_derivatives_on_explicit_axes(row, lowering):
    arguments = row.arguments(n=8)
    gradient = jax.grad(lambda *a: squared(row.function(lowering))(*a) / 100, row.moving - 1)
    specs = [P("n") if index in row.batched else P() for index in range(len(arguments))]
    check(gradient, row.moving, arguments, mesh_of("explicit"), specs)


def test_eight_devices_with_threaded_kernels_change_no_bit():
    x, grid = normal(0, (8, 3, 200, 200)), uniform(1, (8, 200, 200, 2))
    run = jax.jit(with_gradient(GRID_SAMPLE.function("native"), 2))
    placed = jax.device_put((x, grid), NamedSharding(mesh_of("automatic"), P("n")))
    for _ in range(5):
        assert_same_bits(run(*placed), run(x, grid))
