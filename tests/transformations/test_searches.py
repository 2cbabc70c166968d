"""The operators that have no gradient, and so no row in the table."""

import functools

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

import jax_cann
from tests.support import assert_close, uniform
from tests.transformations.test_staging import CONFIGURATIONS

SEARCHES = {
    "ball": lambda a, **how: jax_cann.stack_ball_query(a[:, :3], [9], a[:4, 1:], [4], 1, 3, **how),
    "furthest": lambda a, **how: jax_cann.stack_furthest_point_sample(a[:, :3], [4, 5], 3, **how),
    "knn": lambda a, **how: jax_cann.stack_knn(a[:, :3], [5, 4], a[:4, 1:], [1, 3], 2, **how),
    "nms": lambda a, **how: jax_cann.nms(a, a[:, 0], 0.2, 5, **how),
}
STACKED = uniform(0, (4, 9, 4), 0.5) + np.float32([0, 0, 1, 1])


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("kind", ["mixed mesh", "shard_map", *CONFIGURATIONS])
@pytest.mark.sampled
def test_under_vmap(name, lowering, kind):
    search = jax.vmap(functools.partial(SEARCHES[name], lowering=lowering))
    expected = jax.vmap(SEARCHES[name])(STACKED)
    if kind in CONFIGURATIONS:
        with CONFIGURATIONS[kind]():
            return assert_close(search(STACKED), expected)
    mesh = jax.make_mesh((2, 4), ("a", "b"), (AxisType.Explicit, AxisType.Auto))
    if kind == "shard_map":
        search = jax.shard_map(search, mesh=mesh, in_specs=jax.P("a"), out_specs=jax.P("a"))
    placed = jax.device_put(STACKED, jax.NamedSharding(mesh, jax.P("a")))
    assert_close(jax.jit(search)(placed), expected)
