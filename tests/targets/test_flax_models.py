"""explain and compare on Flax NNX models."""

import functools

import pytest
from flax import nnx

import jax_cann
from jax_cann import compare, explain
from tests.support import assert_same_bits, normal

X = normal(0, (2, 3, 4, 4))


class Model(nnx.Module):
    def __init__(self):
        self.rngs = nnx.Rngs(0)

    def __call__(self, x):
        return jax_cann.dropout(x, 0.5, self.rngs.dropout())


@pytest.mark.parametrize(
    "given",
    [
        lambda m: (m,),
        lambda m: (m.__call__,),
        lambda m: (lambda m, x: m(x), m),
        lambda m: (functools.partial(m),),
    ],
)
def test_a_model_in_training_mode_keeps_its_state(given):
    model = Model()
    assert [r.op for r in explain(*given(model), X, targets="ascend950")] == ["dropout"]
    assert compare(*given(model), X, target="ascend950")[0].max_abs_error == 0
    assert_same_bits(model(X), Model()(X))
