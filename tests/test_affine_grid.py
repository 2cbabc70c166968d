import jax
import numpy as np
import pytest

import jax_cann
from jax_cann import affine_grid
from tests.support import assert_close, assert_same_bits, normal, wide, with_gradients

THETA = normal(0, (2, 2, 3))


@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 5, 7), (2, 1, 1, 4), (2, 3, 4, 1, 6)], ids=str)
def test_values_and_gradient_are_those_of_pytorch(torch, size, align_corners):
    axes = len(size) - 2
    theta, dy = normal(0, (2, axes, axes + 1)), normal(1, (2, *size[2:], axes))
    tensor = torch.tensor(wide(theta), requires_grad=True)
    grid = torch.nn.functional.affine_grid(tensor, size, align_corners)
    expected = (
        grid.detach().numpy(),
        torch.autograd.grad(grid, tensor, torch.tensor(wide(dy)))[0].numpy(),
    )
    assert_close(with_gradients(lambda t: affine_grid(t, size, align_corners), dy, theta), expected)


def test_every_way_to_give_the_size():
    expected = affine_grid(THETA, (2, 3, 5, 7))
    assert expected.shape == (2, 5, 7, 2)
    assert_same_bits(affine_grid(THETA.tolist(), [np.int64(5), 7]), expected)
    assert_same_bits(affine_grid(THETA, np.array([2, 5, 7, 3]), channel_last=True), expected)
    assert_same_bits(affine_grid(THETA, (5, 7), channel_last=True), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_half_theta_gives_a_float32_grid(dtype):
    theta = normal(0, (2, 2, 3), dtype)
    assert_same_bits(affine_grid(theta, (3, 900)), affine_grid(theta.astype(np.float32), (3, 900)))


def test_float64_stays():
    with jax.enable_x64():
        grid = affine_grid(np.eye(2, 3)[None], (1, 3))
        assert_close(grid, np.array([[[[-2 / 3, 0], [0, 0], [2 / 3, 0]]]]))
        assert grid.dtype == np.float64


@pytest.mark.parametrize("size", [(4, 5), (2, 3, 4)], ids=str)
@pytest.mark.parametrize("normalized", [True, False])
def test_a_homography_divides_by_its_last_row(size, normalized):
    theta = np.eye(len(size) + 1) + 0.05 * normal(0, (2, len(size) + 1, len(size) + 1))
    places = np.moveaxis(np.indices(size)[::-1], 0, -1)
    places = (2 * places + 1) / size[::-1] - 1 if normalized else places
    whole = np.concatenate([places, np.ones((*size, 1))], -1)
    mapped = np.einsum("nij,...j->n...i", theta, whole)
    assert_close(
        affine_grid(theta, size, normalized=normalized), mapped[..., :-1] / mapped[..., -1:]
    )


def test_a_matrix_of_whole_pixels():
    grid = affine_grid([[[1, 0, 2], [0, 1, -1]]], (1, 2), normalized=False)
    assert_same_bits(grid, np.float32([[[[2, -1], [3, -1]]]]))


def test_pixels_are_those_of_opencv():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    matrix = np.array([[0.9, 0.2, -3], [-0.1, 1.1, 2], [1e-3, 2e-3, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(image, matrix, (60, 30), flags=flags, borderValue=(9, 8, 7))
    grid = affine_grid(matrix[None], (30, 60), normalized=False)
    y = jax_cann.grid_sample(
        image[None], grid, channel_last=True, normalized=False, fill_value=(9, 8, 7)
    )
    # OpenCV 4 rounds positions to 1/32 pixel.
    assert np.abs(wide(y[0]) - expected).max() <= (1 if cv2.__version__ >= "5" else 8)


def test_empty_axes():
    assert affine_grid(THETA[:0], (3, 4)).shape == (0, 3, 4, 2)
    assert affine_grid(THETA, (0, 4)).shape == (2, 0, 4, 2)


def test_no_chip_knows_it():
    assert not jax_cann.explain(lambda theta: affine_grid(theta, (3, 3)), THETA)


@pytest.mark.parametrize(
    ("theta", "size", "error", "message"),
    [
        (THETA[0], (4, 4), ValueError, r"\(N, 3, 4\) or \(N, 4, 4\), got \(2, 3\).*batch axis"),
        (THETA * 1j, (4, 4), TypeError, "theta has dtype complex64"),
        (THETA, (3, 4, 4), ValueError, r"size must be \(H, W\) or \(N, C, H, W\)"),
        (THETA, (5, 1, 4, 4), ValueError, "same batch size, got 2 and 5"),
        (THETA, (4, -1), ValueError, "no negative size"),
        (THETA, 4, TypeError, "size must be a sequence of integers"),
    ],
)
def test_bad_arguments_name_the_cause(theta, size, error, message):
    with pytest.raises(error, match=message):
        affine_grid(theta, size)
