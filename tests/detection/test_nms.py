"""nms, against onnxruntime and ONNX's cases."""

import functools

import jax
import numpy as np
import pytest

from jax_cann import nms
from tests.onnx_nodes import backend_cases, in_onnxruntime
from tests.support import DTYPES, assert_independent_of_threads, custom_calls


def candidates(count, seed=0, whole=False):
    """Whole numbers give ties in the scores, and IoUs right on the threshold."""
    rng = np.random.default_rng(seed)
    starts, sides = rng.uniform(0, 40, (count, 2)), rng.uniform(1, 12, (count, 2))
    boxes, scores = np.c_[starts, starts + sides], rng.normal(0, 9, count)
    return [(np.round(a) if whole else a).astype(np.float32) for a in (boxes, scores)]


def reference(boxes, scores, threshold, most, classes=None):
    rows = (
        scores[None]
        if classes is None
        else np.where(np.c_[np.unique(classes)] == classes, scores, -np.inf)
    )
    limits = np.int64([most]), np.float32([threshold]), np.float32([-np.inf])
    kept = in_onnxruntime("NonMaxSuppression", boxes[None], rows[None], *limits)[:, 2].tolist()
    return (sorted(kept, key=lambda index: (-scores[index], index)) + [-1] * most)[:most]


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(("count", "most"), [(1500, 1600), (700, 150), (5, 9), (1, 1)])
@pytest.mark.sampled
def test_against_onnxruntime(backend, count, most, whole):
    boxes, scores = candidates(count, whole=whole)
    for classes in (None, np.arange(count) % 3 - 1):
        for threshold in (0, 0.25, 0.5, 0.7, 1):
            kept = nms(boxes, scores, threshold, most, classes=classes, lowering=backend)
            assert kept.dtype == np.int32
            assert kept.tolist() == reference(boxes, scores, threshold, most, classes)


def test_the_cases_of_onnx(backend):
    """Theirs may give any two corners or a centre, and have a threshold on the scores."""
    cases = backend_cases("NonMaxSuppression")
    assert len(cases) >= 9
    for name, (boxes, scores, most, threshold, lowest), expected, given in cases:
        a, b = boxes[..., :2], boxes[..., 2:]
        a, b = (a - b / 2, a + b / 2) if given.get("center_point_box") else (a, b)
        corners = np.concatenate([np.minimum(a, b), np.maximum(a, b)], -1)
        scores = np.where(scores > lowest, scores, -np.inf)
        triples = [
            [entry, kind, index]
            for entry, kind in np.ndindex(scores.shape[:2])
            for index in nms(
                corners[entry], scores[entry, kind], threshold, most.item(), lowering=backend
            ).tolist()
            if index >= 0
        ]
        assert triples == expected.tolist(), name


def test_what_is_never_kept_suppresses_nothing(backend):
    boxes, scores = (
        np.tile(np.float32([0, 0, 9, 9]), (7, 1)),
        np.float32([9, 9, 9, 9, 9, -3e38, -3e38]),
    )
    scores[:2], boxes[2:5, 2] = (np.nan, -np.inf), (np.nan, np.inf, -np.inf)
    assert nms(boxes, scores, 0.5, 3, lowering=backend).tolist() == [5, -1, -1]


def test_boxes_that_overlap_nothing_and_the_order_of_odd_scores(backend):
    boxes = [
        [0, 0, 9, 9],
        [9, 9, 0, 0],
        [9, 0, 0, 9],
        [4, 4, 4, 4],
        *[[-3e38, -3e38, 3e38, 3e38]] * 2,
    ]
    kept = nms(boxes, [-0.0, 0.0, -0.0, np.inf, -1, 1], 0, 6, lowering=backend)
    assert kept.tolist() == [3, 5, 0, 1, 2, 4]


def test_a_chain_in_which_every_other_box_stays(backend):
    left = np.arange(600, dtype=np.float32)
    boxes = np.c_[left, 0 * left, left + 2, 0 * left + 1]
    assert nms(boxes, -left, 0.3, 300, lowering=backend).tolist() == list(range(0, 600, 2))


def test_a_traced_threshold(lowering):
    boxes, scores = candidates(50)
    select = jax.jit(lambda threshold: nms(boxes, scores, threshold, 50, lowering=lowering))
    for given, acts_as in ((-1.0, 0), (7.0, 1), (np.nan, 1)):
        assert select(given).tolist() == reference(boxes, scores, acts_as, 50)


def test_dtypes(lowering):
    boxes, scores = candidates(40, whole=True)
    for dtype in (*DTYPES, "float64", "int16"):
        given = (array.astype(jax.numpy.dtype(dtype)) for array in (boxes, scores))
        assert nms(*given, 0.3, 9, lowering=lowering).tolist() == reference(boxes, scores, 0.3, 9)


def test_wide_classes_and_scores_stay_apart():
    boxes, classes = np.tile([0.0, 0, 1, 1], (3, 1)), np.int64([1, 2**32 + 1, 1])
    assert nms(boxes, [1, 1, 1], 0.5, 3, classes=classes).tolist() == [0, 1, -1]
    with jax.enable_x64():
        select = jax.jit(lambda c: nms(boxes, [1, 1, 1 + 1e-12], 0.5, 3, classes=c))
        assert select(classes).tolist() == [2, 1, -1]


def test_nothing_to_choose_from_or_no_room(lowering):
    assert nms(np.ones((0, 4)), [], 0.5, 2, classes=[], lowering=lowering).tolist() == [-1, -1]
    assert nms(*candidates(3), 0.5, 0, lowering=lowering).shape == (0,)


@pytest.mark.parametrize("axes", [(0, 0, None), (None, 0, None), (None, None, 0)], ids=str)
def test_vmap_over_devices_and_grad(lowering, axes):
    steps = [[*candidates(30, seed), np.float32(seed / 8)] for seed in range(8)]
    steps = [
        [(step if axis == 0 else steps[0])[i] for i, axis in enumerate(axes)] for step in steps
    ]
    mesh = jax.make_mesh((8,), ("n",))
    stacked = [
        jax.device_put(np.stack(each), jax.NamedSharding(mesh, jax.P("n")))
        if axis == 0
        else each[0]
        for each, axis in zip(zip(*steps, strict=True), axes, strict=True)
    ]
    select = jax.vmap(functools.partial(nms, max_output_size=20, lowering=lowering), axes)
    assert jax.jit(select)(*stacked).tolist() == [reference(*step, 20) for step in steps]
    assert len(custom_calls(select, *stacked)) == (lowering == "native")
    boxes, scores, _ = steps[0]
    best = jax.grad(lambda s: s[nms(boxes, s, 0.5, 1, lowering=lowering)[0]])(scores)
    assert best.tolist() == (scores == scores.max()).tolist()


def test_memory_does_not_grow_as_the_square():
    select = jax.jit(functools.partial(nms, max_output_size=10**5, lowering="jax"))
    compiled = select.lower(*candidates(10**5), 0.5).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100 * 10**5


def test_any_number_of_threads():
    boxes, scores = candidates(5000)
    assert_independent_of_threads(lambda: nms(boxes, scores, 0.8, 4000))


def test_wrong_arguments():
    boxes, scores = candidates(3)
    for call, error, message in [
        (lambda: nms(boxes[None], scores[None], 0.5, 2), ValueError, "use jax.vmap for a batch"),
        (lambda: nms(boxes, scores[:2], 0.5, 2), ValueError, r"scores must have shape \(3,\)"),
        (lambda: nms(boxes, scores, 50, 2), ValueError, "from 0 to 1, got 50"),
        (lambda: nms(boxes, scores, 1, 0.5), TypeError, "max_output_size must be an integer"),
        (lambda: nms(boxes, scores, 0.5, 2, classes=scores), TypeError, "must hold integers"),
        (lambda: jax.jit(nms)(boxes, scores, 0.5, 2), TypeError, "max_output_size is traced"),
    ]:
        with pytest.raises(error, match=message):
            call()
