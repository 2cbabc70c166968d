"""deform_conv2d, against onnxruntime, ONNX's cases and XLA's plain convolution."""

import jax
import numpy as np
import pytest
from jax import lax
from jax.test_util import check_grads

from jax_cann import deform_conv2d
from tests.onnx_nodes import backend_cases, in_onnxruntime
from tests.support import DTYPES, assert_close, normal, uniform, wide, with_gradients


def inputs(groups=2, offset_groups=3, stride=(2, 1), padding=(1, 2), dilation=(1, 2), batch=2):
    """x, offset, weight, bias and mask, then the static arguments."""
    sizes = zip((7, 9), (3, 2), stride, padding, dilation, strict=True)
    steps = [(size + 2 * p - d * (taps - 1) - 1) // s + 1 for size, taps, s, p, d in sizes]
    return [
        normal(0, (batch, 6, 7, 9)),
        uniform(1, (batch, offset_groups * 12, *steps), 3),
        normal(2, (12, 6 // groups, 3, 2)) / 4,
        normal(3, 12),
        uniform(4, (batch, offset_groups * 6, *steps)),
    ], (stride, padding, dilation)


def convolve(static, lowering=None):
    return lambda *arrays: deform_conv2d(*arrays[:4], *static, arrays[4], lowering=lowering)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("groups", "offset_groups"), [(1, 1), (2, 3), (6, 2)])
@pytest.mark.sampled
def test_against_onnxruntime(lowering, groups, offset_groups, dtype):
    arrays, static = inputs(groups, offset_groups)
    arrays = [array.astype(jax.numpy.dtype(dtype)) for array in arrays]
    x, offset, weight, bias, mask = (array.astype(np.float32) for array in arrays)
    expected = in_onnxruntime(
        "DeformConv",
        *(x, weight, offset, bias, mask),
        strides=static[0],
        pads=static[1] * 2,
        dilations=static[2],
        group=groups,
        offset_group=offset_groups,
    )
    y = convolve(static, lowering)(*arrays)
    assert y.dtype == dtype
    assert_close(y, expected)


def test_the_cases_of_onnx(lowering):
    cases = backend_cases("DeformConv", "deformconv")
    assert len(cases) >= 4
    for name, arrays, expected, given in cases:
        x, weight, offset, bias, mask = (*arrays, None, None)[:5]
        y = deform_conv2d(
            x, offset, weight, bias, padding=given["pads"][:2], mask=mask, lowering=lowering
        )
        assert_close(y, expected, name)


def test_with_no_offsets_it_is_a_convolution(lowering):
    (x, offset, weight, *_), (stride, padding, dilation) = inputs()

    def plain(x, weight):
        pads = [(side, side) for side in padding]
        return lax.conv_general_dilated(x, weight, stride, pads, None, dilation, None, 2)

    def ours(x, weight):
        return deform_conv2d(
            x, 0 * offset, weight, None, stride, padding, dilation, lowering=lowering
        )

    dy = normal(5, plain(x, weight).shape)
    assert_close(with_gradients(ours, dy, x, weight), with_gradients(plain, dy, x, weight))


def test_gradients_reach_all_five_arrays():
    arrays, static = inputs()
    dy = normal(5, jax.eval_shape(convolve(static), *arrays).shape)
    results = jax.jit(lambda *a: with_gradients(convolve(static, "native"), *a))(dy, *arrays)
    with jax.enable_x64():
        function, arrays = jax.jit(convolve(static)), list(map(wide, arrays))
        check_grads(function, arrays, order=1, modes=["rev"], eps=1e-7)
        expected = list(map(np.asarray, with_gradients(function, wide(dy), *arrays)))
    assert_close(results, expected)


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_a_sharded_batch_and_vmap(lowering, kind):
    arrays, static = inputs(batch=8)
    function, mesh = convolve(static, lowering), jax.make_mesh((8,), ("n",), (kind,))
    specs = [jax.P("n") if len(array) == 8 else jax.P() for array in arrays]
    placed = jax.device_put(arrays, [jax.NamedSharding(mesh, spec) for spec in specs])
    compiled, expected = jax.jit(function).lower(*placed).compile(), function(*arrays)
    assert "all-gather" not in compiled.as_text()
    assert_close(compiled(*placed), expected)
    twice = jax.vmap(lambda x: function(x, *arrays[1:]))(np.stack([arrays[0]] * 2))
    assert_close(twice, np.stack([expected] * 2))


def test_offsets_that_are_not_finite_and_an_empty_batch(lowering):
    (x, offset, weight, bias, mask), static = inputs()
    wild = np.resize(np.float32([np.nan, np.inf, -np.inf, 3e38]), offset.shape)
    y = convolve(static, lowering)(x, wild, weight, bias, mask)
    assert_close(y, np.broadcast_to(bias[:, None, None], y.shape))
    assert convolve(static, lowering)(*inputs(batch=0)[0]).shape == (0, *y.shape[1:])


@pytest.mark.parametrize(
    ("index", "shape", "message"),
    [
        (0, (2, 7, 9, 6), r"weight must have shape \(outputs, 7 / groups"),
        (0, (2, 6, 0, 9), "too small"),
        (1, (2, 35, 4, 11), "offset must have 12 channels"),
        (1, (2, 36, 7, 9), r"offset must have shape \(2, 36, 4, 11\)"),
        (2, (5, 3, 3, 2), "the groups divide the outputs"),
        (3, (1,), "one for each output"),
        (4, (2, 6, 4, 11), "one factor for each offset"),
    ],
)
def test_wrong_shapes(index, shape, message):
    arrays, static = inputs()
    arrays[index] = normal(0, shape)
    with pytest.raises(ValueError, match=message):
        convolve(static)(*arrays)
