import numpy as np
import pytest

from tests.grid_sample import reference
from tests.grid_sample.test_against_pytorch import PADDINGS, STENCILS, oracle
from tests.support import assert_close, normal, uniform


@pytest.mark.parametrize(("axes", "interpolation"), STENCILS)
def test_the_reference_is_pytorchs(torch, axes, interpolation):
    sizes = (4, 2, 7)[-axes:]
    x, grid = normal(0, (2, 3, *sizes)), uniform(1, (2, *(2, 5, 9)[-axes:], axes), 4, "float64")
    dy, scale = normal(2, (2, 3, *grid.shape[1:-1])), np.array(sizes[::-1]) / 2
    for padding in PADDINGS:
        y, dx, slopes = reference.sample(dy, x, (grid + 1) * scale - 0.5, interpolation, padding)
        expected = oracle(torch, dy, x, grid, (interpolation, padding, False))
        assert_close([y, dx, slopes * scale], expected, padding)
