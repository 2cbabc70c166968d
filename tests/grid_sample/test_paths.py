"""Every call here runs every way that supports it, against reference.py. Each is built for one
path, which must then have run in the kernels that the table names."""

import dataclasses

import numpy as np
import pytest

from benchmarks.paths import KERNELS
from jax_cann._core import library
from tests.grid_sample import calls, inputs, reference
from tests.support import assert_close, assert_independent_of_threads, normal

FIRST, LAST, TO_LAST, TO_FIRST = (False, False), (True, True), (False, True), (True, False)
FORWARD, GRAD_X, READS_X = ("forward",), ("grad_x",), ("forward", "grad_grid")
PADDINGS = ("zeros", "border", "reflection", "wrap")
HAS_16_LANES = "avx512" in library.extension.supported_instruction_sets()


@dataclasses.dataclass(frozen=True)
class Call:
    shape: tuple  # of x, with its channels first
    points: tuple
    grid: str = "scattered"
    interpolation: str = "bilinear"
    layouts: tuple = FIRST
    dtype: str = "float32"
    paddings: tuple = PADDINGS  # under which its path must run

    def __str__(self):
        return f"{self.shape}-{self.points}-{self.grid}-{self.interpolation}".replace(" ", "")

    def pixels(self):
        count, _, *sizes = self.shape
        kind, *numbers = self.grid.split()
        build = {
            "scattered": lambda: inputs.scattered(count, self.points, sizes),
            "flow": lambda: inputs.flow(self.points, 1 / 4),
            "turned": lambda: inputs.turned(self.points, *sizes, *map(float, numbers)),
            "lattice": lambda: inputs.lattices(count, self.points, sizes, *map(float, numbers)),
        }
        pixels = build[kind]().astype(np.float32)
        return pixels[np.arange(count) % len(pixels)]


# UNWRAPPED is for calls whose path gives way where points cross the seam.
CLAMPED, UNWRAPPED = PADDINGS[:2], PADDINGS[:3]
TABLE = {
    ("column", KERNELS): [
        Call((2, 3, 61, 1), (601, 1), "flow"),
        Call((40, 2, 61, 1), (9, 1), interpolation="bicubic", layouts=LAST),
        Call((1, 9, 61, 1), (1, 77), dtype="bfloat16"),
    ],
    ("lattice", FORWARD): [
        Call((19, 1, 23, 30), (7, 9), "lattice 1"),
        Call((19, 1, 1, 17), (9, 9), "lattice 0.3", dtype="bfloat16"),
        Call((5, 2, 40, 18), (67, 32), "lattice -1", dtype="float16", paddings=UNWRAPPED),
        Call((3, 3, 40, 150), (33, 131), "lattice 1.125", paddings=UNWRAPPED),
        Call((3, 5, 40, 150), (19, 35), "lattice 2.5"),
        Call((9, 1, 20, 30), (1, 40), "lattice 0"),
    ],
    ("cells", KERNELS): [
        Call((70, 1, 28, 28), (28, 28), paddings=CLAMPED),
        Call((2, 1, 21, 35), (41, 37), layouts=LAST, dtype="bfloat16", paddings=CLAMPED),
        Call((2, 1, 1, 17), (6, 7), dtype="float16", paddings=CLAMPED),
    ],
    ("cells", READS_X): [
        Call((2, 3, 11, 19), (41, 37), paddings=CLAMPED),
        Call((2, 4, 9, 17), (11, 19), layouts=TO_LAST, dtype="float16", paddings=CLAMPED),
    ],
    ("in_place", GRAD_X): [
        Call((2, 5, 101, 103), (7, 83)),
        Call((2, 43, 20, 30), (2, 19), interpolation="bicubic", layouts=LAST),
        Call((2, 1, 6, 12, 24), (1, 2, 19), interpolation="nearest"),
    ],
    ("stacks", KERNELS): [
        Call((513, 1, 1, 40), (1, 9)),
        Call((9, 1, 30, 1), (1, 127), dtype="float16"),
        Call((31, 1, 3, 4), (2, 5), interpolation="bicubic"),
        Call((25, 1, 4, 5, 6), (3, 3, 3)),
        Call((600, 2, 6, 7), (1, 1)),
        Call((41, 32, 6, 7), (1, 12), dtype="bfloat16"),
        Call((70, 19, 6, 7), (1, 9), layouts=TO_LAST),
        Call((70, 3, 6, 7), (1, 25), layouts=TO_FIRST),
        Call((41, 5, 6, 7), (1, 9), interpolation="bicubic", layouts=LAST),
    ],
    ("stacks", FORWARD): [
        Call((130, 67, 6, 7), (1, 1), interpolation="nearest", layouts=TO_FIRST),
        Call((129, 7, 6, 7), (1, 25), interpolation="nearest", dtype="float16"),
        Call((129, 4, 6, 7), (1, 4), interpolation="nearest", layouts=LAST),
        Call((7, 1030, 6, 7), (1, 3)),
    ],
    ("channel_blocks", READS_X): [
        Call((2, 64, 65, 67), (3, 25)),
        Call((1, 133, 65, 67), (21, 31), dtype="bfloat16"),
        Call((2, 12, 5, 9, 11), (3, 9, 31)),
    ],
    ("transposed", FORWARD): [
        Call((2, 1, 103, 70), (32, 32), "turned 1 90"),
        Call((2, 3, 403, 70), (33, 325), "turned 1 270"),
        Call((2, 7, 103, 70), (95, 47), "turned 0.7 70", dtype="bfloat16"),
        Call((2, 2, 203, 70), (131, 45), "turned 2.5 100", "nearest", dtype="float16"),
        Call((2, 3, 103, 70), (64, 97), "turned 1 90", "bicubic"),
    ],
    ("packed", READS_X): [
        Call((1, 3, 83, 91), (30, 137)),
        Call((5, 19, 21, 23), (30, 37), layouts=TO_LAST),
        Call((17, 9, 21, 23), (9, 37), interpolation="bicubic", dtype="float16"),
        Call((1, 37, 5, 11, 23), (5, 11, 23), "flow"),
        Call((2, 3, 4, 3, 5), (2, 3, 7), interpolation="bicubic"),
    ],
    ("quads", READS_X): [
        Call((2, 2, 29, 33), (27, 38), layouts=LAST),
        Call((2, 3, 9, 13), (41, 37), interpolation="bicubic", layouts=LAST, dtype="bfloat16"),
        Call((2, 4, 1, 30), (9, 21), layouts=TO_FIRST, dtype="float16"),
        Call((1, 3, 4, 8, 14), (4, 8, 14), "flow", layouts=LAST),
    ],
    ("windows", READS_X): [
        Call((1, 1, 23, 61), (23, 61), "flow"),
        Call((1, 9, 64, 128), (61, 123), "flow", dtype="float16"),
        Call((1, 6, 131, 112), (131, 112), "flow", "bicubic"),
        Call((2, 2, 23, 61), (23, 61), "flow", layouts=LAST),
        Call((2, 3, 23, 61), (23, 61), "flow", layouts=LAST, dtype="bfloat16"),
    ],
    ("boxes", KERNELS): [
        Call((1, 1, 131, 203), (131, 203), paddings=UNWRAPPED),
        Call((2, 2, 45, 67), (29, 83), "turned 0.4 5", dtype="bfloat16"),
        Call((1, 4, 11, 20, 23), (11, 20, 23), "flow", paddings=UNWRAPPED),
        Call((2, 3, 1, 61), (9, 21), paddings=UNWRAPPED),
    ],
    ("boxes", GRAD_X): [
        Call((1, 1, 75, 69), (101, 77), "turned 0.25 0", "bicubic"),
        Call((1, 3, 131, 203), (131, 203), "flow", "bicubic"),
        Call((2, 2, 1, 201), (1, 201), "flow", "bicubic", paddings=UNWRAPPED),
        Call((90, 1, 23, 30), (9, 9), "lattice 1"),
    ],
    ("nearest", GRAD_X): [
        Call((2, 1, 131, 203), (131, 203), "flow", "nearest"),
        Call((2, 1, 4, 8, 14), (3, 5, 7), interpolation="nearest", dtype="float16"),
    ],
    ("pipeline", FORWARD): [
        Call((2, 1, 97, 131), (97, 131), "turned 1.2 50", paddings=UNWRAPPED),
        Call((2, 7, 97, 131), (1, 4355), interpolation="nearest"),
        Call((2, 3, 97, 131), (1, 257), paddings=UNWRAPPED),
        Call((2, 3, 97, 131), (41, 131), "turned 0.9 20", layouts=LAST, paddings=UNWRAPPED),
        Call((2, 2, 9, 7, 13), (1, 1, 1030), interpolation="nearest", layouts=LAST),
    ],
    ("unrolled", FORWARD): [
        Call((2, 5, 9, 13), (41, 37), layouts=LAST),
        Call((2, 16, 30, 1), (9, 21), interpolation="nearest", layouts=LAST),
        Call((2, 19, 4, 5, 6), (3, 9, 11), layouts=TO_FIRST, dtype="bfloat16"),
        Call((2, 72, 4, 8), (19, 31), layouts=TO_FIRST),
    ],
    ("small_copy", READS_X): [
        Call((2, 2, 4, 4), (13, 11), layouts=LAST),
        Call((2, 3, 3, 2), (13, 11), interpolation="bicubic", layouts=LAST),
        Call((2, 10, 9, 3), (13, 11), interpolation="bicubic", layouts=LAST, dtype="float16"),
    ],
    ("line_gaps", GRAD_X): [
        Call((1, 1, 1100, 256), (56, 1100), "turned 1.05 90"),
        Call((1, 3, 500, 48), (48, 500), "turned 1.05 90", layouts=LAST),
        Call((1, 37, 30, 128), (128, 30), "turned 1.05 90", "nearest"),
        Call((1, 4, 9, 11, 48), (8, 11, 9)),
    ],
    ("tap_prefetch", READS_X): [
        Call((3, 3, 201, 213), (47, 51), "turned 4 3"),
        Call((3, 3, 201, 213), (47, 51), "turned 4 3", "bicubic", LAST),
        Call((2, 5, 21, 23, 17), (10, 11, 8)),
    ],
    ("line_prefetch", READS_X): [
        Call((1, 3, 431, 413), (40, 70), layouts=LAST),
        Call((1, 2, 45, 67), (29, 83), "turned 1 180"),
    ],
    ("general", KERNELS): [
        Call((2, 133, 4, 8), (19, 31), interpolation="bicubic", layouts=LAST, dtype="float16"),
        Call((2, 70, 29, 33), (27, 38), layouts=LAST),
        Call((2, 2, 2, 9), (13, 11), interpolation="bicubic"),
        Call((2, 3, 1, 1), (9, 21), layouts=LAST),
    ],
    # The last two need AVX-512. Without it, their calls still test the other paths.
    ("patches", FORWARD): [
        Call((2, 2, 45, 67), (29, 83), "turned 0.4 0"),
        Call((2, 5, 3, 16), (29, 83), "turned 0.1 0"),
        Call((2, 9, 45, 67), (29, 83), "turned 1 180", dtype="bfloat16"),
        Call((2, 3, 45, 67), (29, 83), "turned 0.9 5", "bicubic"),
        Call(
            (2, 19, 20, 31),
            (29, 83),
            "turned 1.7 0",
            "bicubic",
            dtype="float16",
            paddings=UNWRAPPED,
        ),
    ],
    ("eight_lanes", KERNELS): [Call((9, 1, 12, 14), (9, 9))],
}
ROWS = [(path, kernels, call) for (path, kernels), listed in TABLE.items() for call in listed]


def test_every_path_is_in_the_table():
    assert {path for path, _ in TABLE} == {*calls.PATHS, "general"}


def with_faults(dy, x, pixels):
    """NaN in parts of x and of dy, and points that are far out or not finite."""
    dy, pixels = dy.copy(), pixels.copy()
    dy[-1].flat[::97] = np.nan
    strays = np.resize([np.nan, np.inf, -np.inf, 1e30, 1000], 9)
    pixels[-1].flat[np.linspace(0, pixels[-1].size - 1, len(strays), dtype=int)] = strays
    return dy, inputs.with_holes(x), pixels


def check(path, kernels, call, padding):
    x = normal(0, call.shape, call.dtype)
    dy = normal(1, (*call.shape[:2], *call.points), call.dtype)
    ran = set()
    for arrays in [(dy, x, call.pixels()), with_faults(dy, x, call.pixels())]:
        expected = reference.sample(*arrays, call.interpolation, padding)
        run = calls.native(*arrays, call.interpolation, padding, call.layouts)
        for label, results, taken in calls.every_way(run):
            assert_close(results, expected, label)
            ran |= {kernel for kernel, own in taken.items() if path in own}
        with calls.overriding(forced={path} - {"general"}):
            assert_independent_of_threads(run)
    if padding in call.paddings and (HAS_16_LANES or path not in ("patches", "eight_lanes")):
        assert ran >= set(kernels) - ({"grad_grid"} if call.interpolation == "nearest" else set())


@pytest.mark.parametrize(("path", "kernels", "call"), ROWS, ids=[f"{p}-{c}" for p, _, c in ROWS])
def test_a_call_built_for_a_path(path, kernels, call, exhaustive, sample_seed):
    # The paddings take turns, from row to row and from sample to sample.
    turn = (ROWS.index((path, kernels, call)) + sample_seed) % len(call.paddings)
    for padding in PADDINGS if exhaustive else [call.paddings[turn]]:
        check(path, kernels, call, padding)


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0)], ids=str)
@pytest.mark.parametrize(
    "call",
    [
        Call((21, 2, 20, 30), (9, 20), "lattice 0.8"),
        Call((15, 1, 16, 32), (19, 23)),
        Call((6, 64, 15, 17), (9, 23)),
        Call((6, 2, 127, 131), (3, 11)),
        Call((6, 3, 103, 70), (40, 45), "turned 1 90"),
    ],
    ids=str,
)
def test_a_batch_that_shares_its_images_or_its_grids(call, in_axes):
    whole = [a.reshape(3, -1, *a.shape[1:]) for a in (normal(0, call.shape), call.pixels())]
    given = [array if axis == 0 else array[0] for array, axis in zip(whole, in_axes, strict=True)]
    dy = normal(1, (3, call.shape[0] // 3, call.shape[1], *call.points))

    spread = [np.broadcast_to(a, like.shape) for a, like in zip(given, whole, strict=True)]
    flat = (array.reshape(-1, *array.shape[2:]) for array in (dy, *spread))
    y, *parts = (
        a.reshape(3, -1, *a.shape[1:]) for a in reference.sample(*flat, "bilinear", "zeros")
    )
    gradients = [
        part if axis == 0 else part.sum(0) for part, axis in zip(parts, in_axes, strict=True)
    ]
    for label, results, _ in calls.every_way(calls.mapped(dy, *given, in_axes)):
        assert_close(results, [y, *gradients], label)
