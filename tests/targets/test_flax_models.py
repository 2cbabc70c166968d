"""explain and compare on Flax NNX models."""

import functools
import re
from pathlib import Path

import numpy as np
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


def test_the_manuals_dropout_module():
    manual = (Path(__file__).parents[2] / "docs/migrating.md").read_text()
    names = {"__name__": __name__}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    layer, x = names["Dropout"](0.5, nnx.Rngs(0)), np.ones(1000, np.float32)
    step = nnx.jit(lambda layer: layer(x))
    first, second = step(layer), step(layer)
    assert set(first.tolist()) == {0, 2}
    assert 0.4 < (first != second).mean() < 0.6
    layer.eval()
    assert (step(layer) == x).all()
