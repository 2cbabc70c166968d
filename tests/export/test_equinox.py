"""Equinox writes a model for one example, and leaves the batch to vmap."""

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest

from tests.export.support import check, count
from tests.support import normal


@pytest.mark.parametrize("dynamic_batch", [False, True])
def test_a_model_under_vmap(dynamic_batch):
    key = jax.random.key(0)
    layers = [
        eqx.nn.Conv2d(3, 4, 3, padding=1, key=key),
        eqx.nn.Lambda(jax.nn.relu),
        eqx.nn.MaxPool2d(3, 2, 1),
        eqx.nn.Dropout(inference=True),
        eqx.nn.Lambda(jnp.ravel),
        eqx.nn.Linear(36, 5, key=key),
        eqx.nn.LayerNorm(5),
    ]
    network = eqx.filter_jit(eqx.filter_vmap(eqx.nn.Sequential(layers)))
    nodes = count(check(network, normal(0, (2, 3, 6, 6)), dynamic_batch=dynamic_batch, verify=True))
    assert set(nodes) == {"Conv", "Relu", "MaxPool", "Reshape", "Gemm", "LayerNormalization"}


def test_its_own_primitives():
    def of_row(row):
        return (
            eqx.internal.unvmap_all(row[0] > 0),
            eqx.internal.unvmap_any(row[0] > 0),
            eqx.internal.unvmap_max(row.argmax()),
            eqx.internal.nondifferentiable_backward(row) + eqx.internal.nonbatchable(jnp.ones(4)),
        )

    check(jax.vmap(of_row), normal(0, (3, 4)))
