"""The operators as rows. A new row gets every test in this folder."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pytest

import jax_cann
from tests.support import normal, uniform


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    # call(*arrays, lowering=) returns one array.
    call: Callable
    # build(seed, n) returns the arrays, for a leading axis of n.
    build: Callable
    # How many leading arguments have derivatives, and how many of those it is linear in.
    moving: int = 1
    linear: int = 1
    # The arguments that have the result's leading axis, and whether sharding it never gathers.
    batched: tuple[int, ...] = (0,)
    shards_freely: bool = True

    def function(self, lowering):
        return functools.partial(self.call, lowering=lowering)

    def arguments(self, seed=0, n=2):
        return self.build(10 * seed, n)

    def of_moving(self, lowering, arguments):
        """The call as a function of the moving arguments, and those."""
        rest = arguments[self.moving :]
        return lambda *moving: self.call(*moving, *rest, lowering=lowering), arguments[
            : self.moving
        ]


def integers(seed, low, high, shape):
    return np.random.default_rng(seed).integers(low, high, shape).astype(np.int32)


def glimpse(x, offsets, lowering):
    return jax_cann.extract_glimpse_v2(x, (3, 2), offsets, noise="zero", lowering=lowering)


def attention(value, locations, weights, lowering):
    return jax_cann.multi_scale_deformable_attn(
        value, [(2, 3), (1, 2)], locations, weights, lowering=lowering
    )


def interpolate(features, weights, *integers, lowering):
    return jax_cann.stack_interpolate_points(features, *integers, weights, lowering=lowering)


def boxes(seed, count):
    corners = uniform(seed, (count, 4), 2) + np.float32([1, 1, 4, 4])
    return np.c_[integers(seed, -1, 2, count), corners].astype(np.float32)


ROWS = [
    Row(
        "grid_sample",
        jax_cann.grid_sample,
        lambda s, n: (normal(s, (n, 4, 3, 5)), uniform(s + 1, (n, 4, 2, 2), 1.2)),
        moving=2,
        batched=(0, 1),
    ),
    Row(
        "stack_group_points",
        jax_cann.stack_group_points,
        lambda s, n: (
            normal(s, (8, 3)),
            integers(s + 1, 2, 5, 2),
            integers(s + 2, -1, 4, (n, 5)),
            integers(s + 3, 0, min(n // 2, 2) + 1, 2),
        ),
        batched=(2,),
        shards_freely=False,
    ),
    Row(
        "drop_out_v3",
        lambda *arrays, lowering: jax_cann.drop_out_v3(*arrays, lowering=lowering)[0],
        lambda s, n: (
            normal(s, (n, 3, 8)),
            np.float32(0.25 + s / 256),
            np.int32(s),
            np.int32(4 * s),
        ),
    ),
    Row(
        "extract_glimpse_v2",
        glimpse,
        lambda s, n: (normal(s, (n, 5, 4, 2)), uniform(s + 1, (n, 2))),
        batched=(0, 1),
    ),
    Row("ger", jax_cann.ger, lambda s, n: (normal(s, n), normal(s + 1, 5)), moving=2, linear=2),
    Row(
        "attention",
        attention,
        lambda s, n: (
            normal(s, (n, 8, 2, 3)),
            uniform(s + 1, (n, 2, 2, 2, 1, 2), 0.6) + 0.5,
            uniform(s + 2, (n, 2, 2, 2, 1)),
        ),
        moving=3,
        batched=(0, 1, 2),
    ),
    Row(
        "roi_align",
        lambda x, boxes, lowering: jax_cann.roi_align(x, boxes, (2, 1), lowering=lowering),
        lambda s, n: (normal(s, (2, 3, 4, 5)), boxes(s + 1, n)),
        batched=(1,),
        shards_freely=False,
    ),
    Row(
        "stack_interpolate_points",
        interpolate,
        lambda s, n: (
            normal(s, (8, 3)),
            uniform(s + 4, (n, 3)),
            integers(s + 1, 2, 5, 2),
            integers(s + 2, -1, 4, (n, 3)),
            integers(s + 3, 0, min(n // 2, 2) + 1, 2),
        ),
        moving=2,
        linear=2,
        batched=(1, 3),
        shards_freely=False,
    ),
]
every_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def squared(function):
    """A scalar loss with second derivatives."""
    return lambda *arguments: (function(*arguments) ** 2).sum()
