"""stack_knn, against SciPy and a search of all pairs."""

import functools

import jax
import numpy as np
import pytest
from scipy.spatial import cKDTree

from jax_cann import stack_knn
from tests.support import assert_close, assert_independent_of_threads, custom_calls, uniform
from tests.test_neighbours import CENTRE_COUNTS, COUNTS, KINDS, cloud, split, squared_distances

traced = jax.jit(stack_knn, static_argnums=4, static_argnames="lowering")


def all_pairs(xyz, counts, centres, centre_counts, k):
    distances, indices = [], []
    for points, own in zip(split(xyz, counts), split(centres, centre_counts[:-1]), strict=False):
        for centre in own:
            squared = np.fmin(np.r_[squared_distances(points, centre), [np.inf] * k], np.inf)
            nearest = np.argsort(squared, kind="stable")[:k]
            distances.append(np.sqrt(squared[nearest]))
            indices.append(np.where(squared[nearest] < np.inf, nearest, -1).tolist())
    return np.array(distances), indices


@pytest.mark.parametrize("k", [1, 3, 17, 150])
@pytest.mark.parametrize("kind", [*KINDS, "copies"])
@pytest.mark.sampled
def test_against_all_pairs(backend, kind, k):
    xyz, centres = cloud(kind, 2300), cloud(kind, 240, seed=1)
    xyz = xyz[np.arange(2300) % 3] if kind == "copies" else xyz
    distances, indices = traced(xyz, COUNTS, centres, CENTRE_COUNTS, k, lowering=backend)
    expected = all_pairs(xyz, COUNTS, centres, CENTRE_COUNTS, k)
    assert (distances.dtype, indices.dtype) == (np.float32, np.int32)
    assert indices.tolist() == expected[1]
    np.testing.assert_allclose(distances, expected[0], 3e-7)


def test_a_lidar_sweep_against_scipy(lowering):
    rng = np.random.default_rng(0)
    reach, angle = rng.pareto(1.0, 5000) + 1, rng.uniform(0, 7, 5000)
    xyz = np.c_[reach * np.cos(angle), reach * np.sin(angle), rng.normal(0, 0.05, 5000)]
    xyz = xyz.astype(np.float32)
    distances, indices = stack_knn(xyz, [5000], xyz[:900], [900], 8, lowering=lowering)
    expected = cKDTree(xyz).query(xyz[:900], 8)
    assert_close(distances, expected[0])
    assert indices.tolist() == expected[1].tolist()


def test_survey_coordinates():
    xyz = uniform(0, (300, 3), 5, "float64") + np.array([4e5, 5e6, 100])
    expected = cKDTree(xyz).query(xyz, 3)
    for is_wide in (False, True):
        with jax.enable_x64(is_wide):
            assert_close(stack_knn(xyz, [300], xyz, [300], 3), expected)


@pytest.mark.parametrize("empty", ["points", "centres", "clouds", "k"])
def test_nothing_to_find(lowering, empty):
    points, rows, clouds, k = (2 * (name != empty) for name in ("points", "centres", "clouds", "k"))
    counts = np.zeros(clouds, int)
    found = stack_knn(
        np.ones((points, 3)), counts, np.ones((rows, 3)), counts, k, lowering=lowering
    )
    assert_close(found, (np.full((rows, k), np.inf), np.full((rows, k), -1)))


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_a_sharded_vmap_and_no_gradient(lowering, kind):
    xyz, centres = cloud("uniform", 40), cloud("uniform", 48, 1).reshape(8, 6, 3)
    search = functools.partial(
        stack_knn, xyz, [30, 10], centers_batch_cnt=[4, 2], k=3, lowering=lowering
    )
    mesh = jax.make_mesh((8,), ("n",), (kind,))
    found = jax.jit(jax.vmap(search))(jax.device_put(centres, jax.NamedSharding(mesh, jax.P("n"))))
    assert_close(found, [np.stack(each) for each in zip(*map(search, centres), strict=True)])
    assert len(custom_calls(jax.vmap(search), centres)) == (lowering == "native")
    assert not np.any(jax.grad(lambda at: search(at)[0].sum())(centres[0]))


def test_half_points_are_searched_in_float32(lowering):
    xyz = np.float16([[0, 0, 0], [600, 0, 0]])
    distances, _ = stack_knn(xyz, [2], xyz, [2], 2, lowering=lowering)
    assert (distances.dtype, distances.tolist()) == (np.float32, [[0, 600]] * 2)


def test_any_number_of_threads():
    xyz = cloud("lattice", 6000)
    assert_independent_of_threads(lambda: stack_knn(xyz, [1000, 5000], xyz, [2500, 3500], 5))
