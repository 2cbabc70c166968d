import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jax_cann import grid_sample
from tests.support import assert_same_bits, normal, uniform

X, GRID = normal(0, (2, 3, 4, 5)), uniform(1, (2, 6, 7, 2))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"grid": GRID.astype(np.complex64)}, TypeError, "grid has dtype complex64.*grid.imag"),
        ({"x": "photo.png"}, TypeError, "x must be an array, got str"),
        ({"x": None}, TypeError, "x must be an array, got NoneType"),
        ({"grid": GRID.astype(np.int32)}, TypeError, "grid has dtype int32"),
        ({"x": X[0]}, ValueError, r"\(N, C, H, W\).*got \(3, 4, 5\).*batch axis"),
        ({"grid": GRID[0]}, ValueError, "got 2 and 6.*batch axis"),
        ({"grid": np.moveaxis(GRID, -1, 1)}, ValueError, r"\(N, \.\.\., 2\).*got \(2, 2, 6, 7\)"),
        ({"grid": GRID[:1]}, ValueError, "same batch size, got 2 and 1.*vmap"),
        ({"x": X[:, :, :0]}, ValueError, r"1 to 2\^31 - 1 pixels.*\(0, 5\)"),
        ({"interpolation_mode": "linear"}, ValueError, "did you mean 'bilinear'"),
        ({"interpolation_mode": 1}, TypeError, "one of 'bilinear', 'nearest', 'bicubic', got 1"),
        ({"padding_mode": "reflect"}, ValueError, "did you mean 'reflection'"),
        ({"align_corners": "False"}, TypeError, "align_corners must be True or False"),
        ({"channel_last": "last"}, TypeError, "channel_last must be True or False"),
        ({"scheduler_mode": 2}, ValueError, "scheduler_mode must be a static 0 or 1, got 2"),
        ({"lowering": "cpp"}, ValueError, "lowering must be one of 'auto', 'jax', 'native'"),
        ({"normalized": "pixels"}, TypeError, "normalized must be True or False"),
    ],
)
def test_bad_arguments_name_the_cause(change, error, message):
    with pytest.raises(error, match=message):
        grid_sample(**{"x": X, "grid": GRID} | change)


def test_a_traced_flag_is_refused():
    with pytest.raises(TypeError, match=r"align_corners is traced.*static_argnames"):
        jax.jit(grid_sample)(X, GRID, align_corners=True)


def test_too_large_a_plane_is_refused_while_tracing():
    x = jax.ShapeDtypeStruct((2, 1, 2**16, 2**15), jnp.float32)
    with pytest.raises(ValueError, match=r"2\^31 - 1 pixels"):
        jax.eval_shape(grid_sample, x, GRID)


def test_arguments_as_users_type_them(lowering):
    expected = grid_sample(X, GRID, "bicubic", "border", True, lowering=lowering)
    strided = np.asfortranarray(X)[:, ::-1].astype(np.float64)[:, ::-1]
    actual = grid_sample(
        strided,
        GRID.tolist(),
        " Bicubic",
        np.str_("BORDER"),
        np.True_,
        channel_last=0,
        scheduler_mode=np.int64(0),
        lowering=lowering.upper(),
    )
    assert_same_bits(actual, expected)


def test_the_result_is_channels_last_if_x_is():
    x = np.moveaxis(X, 1, -1)
    assert grid_sample(x, GRID, channel_last=True).shape == (2, 6, 7, 3)
    assert grid_sample(x, GRID, channel_last=True, output_channel_last=False).shape == (2, 3, 6, 7)
