"""stack_ball_query and stack_furthest_point_sample, against NumPy."""

import functools

import jax
import numpy as np
import pytest

import jax_cann
from jax_cann import stack_ball_query, stack_furthest_point_sample
from tests.support import assert_independent_of_threads, custom_calls, uniform


def squared_distances(points, centre):
    with np.errstate(all="ignore"):
        dx, dy, dz = (points - centre).T
        return (dx * dx + dy * dy) + dz * dz


def split(array, counts):
    return np.split(array, np.cumsum(np.maximum(counts, 0)))


def balls_in_numpy(xyz, counts, centres, centre_counts, radius, nsample):
    rows = []
    for points, own in zip(split(xyz, counts), split(centres, centre_counts[:-1]), strict=False):
        for centre in own:
            inside = squared_distances(points, centre) < np.float32(radius) ** 2
            found = np.flatnonzero(inside & (radius > 0)).tolist() or [-1]
            rows.append((found + found[:1] * nsample)[:nsample])
    return rows


def furthest_in_numpy(xyz, counts, npoint):
    rows = []
    for points in split(xyz, counts)[:-1]:
        gaps, picks = np.where(np.isfinite(points).all(1), np.float32(np.inf), -1), []
        while len(picks) < npoint and gaps.max(initial=-1) >= 0:
            picks.append(int(gaps.argmax()))
            gaps = np.fmin(gaps, squared_distances(points, points[picks[-1]]))
            gaps[picks[-1]] = -1
        rows.append(picks + [-1] * (npoint - len(picks)))
    return rows


def traced(function, *static):
    """Counts that are known must add up, and traced ones need not."""
    return jax.jit(function, static_argnums=static, static_argnames="lowering")


def cloud(kind, count, seed=0):
    """On the lattice, tenths give many distances that differ by a rounding or not at all."""
    points = uniform(seed, (count, 3))
    if kind == "lattice":
        return np.round(points * 5).astype(np.float32) * np.float32(0.1)
    if kind == "scan":
        return points[np.argsort(points[:, 0])] * np.float32([4, 0.3, 0])
    if kind == "clusters":
        points[::3] += 100
        points[1] = -1e4
    if kind == "wild":
        points[::7, 1] = np.resize([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e6], len(points[::7]))
    return points


KINDS = ["uniform", "lattice", "scan", "clusters", "wild"]
# An empty cloud, a negative count, a small cloud, and padding after the last.
COUNTS, CENTRE_COUNTS = np.int32([1500, 0, -3, 5, 700]), np.int32([150, 2, 0, 3, 70])


@pytest.mark.parametrize("kind", KINDS)
def test_ball_query(backend, kind):
    xyz, centres = cloud(kind, 2300), cloud(kind, 240, seed=1)
    for radius in (0.1, 0.3, 0.5, 5.0, np.inf, 0.0, -1.0, np.nan):
        arguments = xyz, COUNTS, centres, CENTRE_COUNTS, radius, 12
        indices = traced(stack_ball_query, 5)(*arguments, lowering=backend)
        assert indices.dtype == np.int32
        assert indices.tolist() == balls_in_numpy(*arguments), radius


@pytest.mark.parametrize("kind", KINDS)
def test_furthest_points(backend, kind):
    xyz = cloud(kind, 2300)
    picks = traced(stack_furthest_point_sample, 2)(xyz, COUNTS, 750, lowering=backend)
    assert picks.dtype == np.int32
    assert picks.tolist() == furthest_in_numpy(xyz, COUNTS, 750)


def test_the_radius_is_strict_and_balls_may_want_more_than_there_is(backend):
    xyz = [[0, 0, 0], [3, 4, 0], [1, 0, 0]]
    assert stack_ball_query(xyz, [3], [[0, 0, 0]], [1], 5, 4, lowering=backend).tolist() == [
        [0, 2, 0, 0]
    ]


@pytest.mark.parametrize("function", [stack_ball_query, jax_cann.stack_group_points])
@pytest.mark.parametrize("form", [list, np.uint64, jax.numpy.array])
def test_known_counts_must_fit(function, form):
    def call(first, second):
        rest = (1.0, 2) if function is stack_ball_query else ()
        return function(np.ones((3, 3)), form(first), np.ones((2, 3), int), form(second), *rest)

    with pytest.raises(ValueError, match=r"(xyz|features)_batch_cnt adds up to 7.*only 3 rows"):
        call([2, 5], [1, 1])
    with pytest.raises(ValueError, match=r"(centers|indices)_batch_cnt adds up to 3"):
        call([2, 1], [1, 2])
    with pytest.raises(ValueError, match="xyz_batch_cnt must have no negative count"):
        stack_furthest_point_sample(np.ones((3, 3)), [4, -1], 1)
    with pytest.raises(ValueError, match="xyz_batch_cnt adds up to 18,446"):
        stack_furthest_point_sample(np.ones((3, 3)), np.uint64([2**63, 2**63]), 1)


SURVEY = np.array([[500_000, 5_000_000 + north, 0] for north in (0, 0.1, 0.2)])


def test_survey_coordinates_in_numpy(backend):
    xyz = np.concatenate([SURVEY, SURVEY * [-1, 1, 1]])
    indices = stack_ball_query(xyz, [3, 3], xyz[[0, 5]], [1, 1], 0.15, 3, lowering=backend)
    assert indices.tolist() == [[0, 1, 0], [1, 2, 1]]
    assert stack_furthest_point_sample(xyz, [3, 3], 3, lowering=backend).tolist() == [[0, 2, 1]] * 2
    millimetres = np.round(SURVEY * 1000).astype(np.int64)
    indices = stack_ball_query(millimetres, [3], millimetres[:1], [1], 150, 3, lowering=backend)
    assert indices.tolist() == [[0, 1, 0]]


def test_survey_coordinates_under_x64():
    with jax.enable_x64():
        query = jax.jit(lambda xyz: stack_ball_query(xyz, [3], xyz[:1], [1], 0.15, 3))
        assert query(SURVEY).tolist() == [[0, 1, 0]]
        pick = jax.jit(lambda xyz: stack_furthest_point_sample(xyz, [3], 3))
        assert pick(SURVEY).tolist() == [[0, 2, 1]]


def test_a_rounding_that_matters_and_cannot_be_avoided_is_refused():
    with pytest.raises(ValueError, match=r"points of xyz by up to 0\.2.*x64.*origin"):
        stack_ball_query(SURVEY, [3], jax.numpy.array(SURVEY[:1]), [1], 0.15, 3)
    with pytest.raises(ValueError, match="points of xyz"):
        jax.jit(lambda centres, r: stack_ball_query(SURVEY, [3], centres, [1], r, 3))(SURVEY[:1], 1)
    assert stack_ball_query(SURVEY, [3], jax.numpy.array(SURVEY[:1]), [1], 1e3, 3).min() == 0


def test_equal_points_are_each_picked_once(backend):
    assert stack_furthest_point_sample(np.ones((3, 3)), [3], 4, lowering=backend).tolist() == [
        [0, 1, 2, -1]
    ]


def test_counts_beyond_the_array_stop_at_its_end(backend):
    xyz, counts = cloud("uniform", 9), np.uint32([4, 2**32 - 1, 2**31 - 1])
    assert traced(stack_furthest_point_sample, 2)(
        xyz, counts, 6, lowering=backend
    ).tolist() == furthest_in_numpy(xyz, [4, 5, 0], 6)
    indices = traced(stack_ball_query, 5)(xyz, counts, xyz, counts, 1.0, 3, lowering=backend)
    assert indices.tolist() == balls_in_numpy(xyz, [4, 5], xyz, [4, 5], 1.0, 3)


@pytest.mark.parametrize(
    ("points", "clouds", "centres", "wanted"),
    [(0, 2, 3, 2), (4, 0, 3, 2), (4, 1, 0, 2), (4, 1, 3, 0)],
)
def test_empty_axes(lowering, points, clouds, centres, wanted):
    xyz, counts = np.zeros((points, 3)), [0] * clouds
    indices = stack_ball_query(
        xyz, counts, np.zeros((centres, 3)), counts, 1.0, wanted, lowering=lowering
    )
    np.testing.assert_array_equal(indices, np.full((centres, wanted), -1, np.int32), strict=True)
    picks = stack_furthest_point_sample(xyz, counts, wanted, lowering=lowering)
    np.testing.assert_array_equal(picks, np.full((clouds, wanted), -1, np.int32), strict=True)


def abstraction(xyz, counts, radius, lowering):
    picks = stack_furthest_point_sample(xyz, counts, 4, lowering=lowering)
    ones = np.ones(2, np.int32)
    centres = jax_cann.stack_group_points(xyz, counts, picks, ones).swapaxes(1, 2).reshape(8, 3)
    indices = stack_ball_query(xyz, counts, centres, 4 * ones, radius, 3, lowering=lowering)
    return picks, indices, jax_cann.stack_group_points(xyz, counts, indices, 4 * ones)


@pytest.mark.usefixtures("quick_compilation")
def test_under_vmap_grad_and_sharding(lowering):
    function = functools.partial(abstraction, lowering=lowering)
    xyz, counts, radii = (
        uniform(0, (8, 30, 3)),
        np.int32([17, 11]),
        np.linspace(0.2, 1, 8, dtype="f"),
    )
    mapped = jax.jit(jax.vmap(function, (0, None, 0)))
    looped = [np.stack(part) for part in zip(*map(function, xyz, [counts] * 8, radii), strict=True)]
    np.testing.assert_equal(jax.device_get(list(mapped(xyz, counts, radii))), looped)
    for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
        mesh = jax.make_mesh((8,), ("batch",), (kind,))
        shards, shard_radii = jax.device_put((xyz, radii), jax.NamedSharding(mesh, jax.P("batch")))
        with jax.set_mesh(mesh):
            np.testing.assert_equal(
                jax.device_get(list(mapped(shards, counts, shard_radii))), looped
            )

    gradient = jax.grad(lambda points: function(points, counts, 0.5)[2].sum())(xyz[0])
    rows = function(xyz[0], counts, 0.5)[1] + np.repeat([[0], [17]], 4, 0)
    np.testing.assert_array_equal(gradient[:, 0], np.bincount(np.ravel(rows), minlength=30))


def test_the_same_on_any_number_of_threads():
    xyz, counts = cloud("uniform", 9000), [4000, 1000, 4000]
    assert_independent_of_threads(lambda: stack_ball_query(xyz, counts, xyz, counts, 0.2, 16))
    assert_independent_of_threads(lambda: stack_furthest_point_sample(xyz, counts, 200))


def test_memory_does_not_grow_as_centres_times_points(lowering):
    def temporary_bytes(centres):
        query = functools.partial(stack_ball_query, radius=1.0, nsample=8, lowering=lowering)
        arguments = np.ones((50_000, 3)), [9], np.ones((centres, 3)), [9]
        return jax.jit(query).lower(*arguments).compile().memory_analysis().temp_size_in_bytes

    assert temporary_bytes(40_000) < temporary_bytes(400) + 100 * 40_000


def test_a_chip_that_may_run_them_keeps_the_kernels():
    def both(xyz):
        picks = stack_furthest_point_sample(xyz, [4], 2, target="ascend310b")
        return picks, stack_ball_query(xyz, [4], xyz, [4], 1.0, 2)

    xyz = np.ones((4, 3), np.float16)
    with jax_cann.use_target("kirin9030", precision_mode="force_fp16", strict=True):
        assert custom_calls(both, xyz) == ["stack_ball_query_v1", "stack_furthest_point_sample_v1"]
    with jax_cann.use_target("host", lowering="jax"):
        assert not custom_calls(both, xyz)
    assert [r.route for r in jax_cann.explain(both, xyz, targets="kirinx90")] == [
        "unknown",
        "ai_core",
    ]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"xyz": np.ones((2, 4, 3))}, ValueError, r"xyz must have shape \(N, 3\).*end to end"),
        ({"centers": np.ones((2, 6))}, ValueError, "centers must have shape.*only x, y and z"),
        ({"xyz_batch_cnt": [4.0]}, TypeError, "xyz_batch_cnt has dtype float64"),
        ({"xyz_batch_cnt": 4}, ValueError, r"xyz_batch_cnt must have shape \(B\)"),
        ({"centers_batch_cnt": [1, 1]}, ValueError, "the same clouds, got 1 and 2"),
        ({"radius": [1.0, 2.0]}, ValueError, "radius must be one number.*vmap"),
        ({"radius": "1"}, TypeError, "radius must be an array, got str"),
        ({"nsample": 2.0}, TypeError, "nsample must be an integer, got 2.0"),
        ({"nsample": -1}, ValueError, "nsample must be from 0"),
        ({"target": "ascend9"}, ValueError, "unknown target"),
    ],
)
def test_bad_arguments_name_the_cause(change, error, message):
    good = {
        "xyz": np.ones((4, 3)),
        "xyz_batch_cnt": [4],
        "centers": np.ones((2, 3)),
        "centers_batch_cnt": [2],
        "radius": 1.0,
        "nsample": np.int64(2),
    }
    with pytest.raises(error, match=message):
        stack_ball_query(**good | change)


def test_a_traced_npoint_is_refused():
    with pytest.raises(TypeError, match=r"npoint is traced.*static_argnames"):
        jax.jit(stack_furthest_point_sample)(np.ones((4, 3)), np.int32([4]), 2)
