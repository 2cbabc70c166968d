"""The arrays that a model is run on: the user's, or seeded ones."""

import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from jax_cann.onnx._atc.nodes import Value, described
from jax_cann.onnx._check import loading
from jax_cann.onnx._check.runner import RunError

_MOST_BYTES = 2**30
# For a dynamic axis other than the first, which gets 1.
_OPEN_SIZE = 64


def declared(model: onnx.ModelProto, weights: set[str]) -> dict[str, Value]:
    stored = weights | {tensor.name for tensor in model.graph.initializer}
    return {info.name: described(info) for info in model.graph.input if info.name not in stored}


def can_be_fed(value: Value) -> bool:
    return value.dtype is not None and np.dtype(value.dtype).kind in "biuf"


def _read(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(loading.regular_file(path)) as archive:
            size = sum(member.file_size for member in archive.infolist())
        loading.check_size("unpacked, it", size, _MOST_BYTES, "bytes")
        with np.load(path) as stored:
            return dict(stored)
    except (ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as e:
        raise ValueError(
            f"{path} cannot be used as the inputs ({e}): write it with numpy.savez, from plain"
            " arrays under the inputs' names"
        ) from None


def _by_name(inputs: Any, names: list[str]) -> Mapping[str, Any]:
    if isinstance(inputs, str | os.PathLike):
        inputs = _read(Path(inputs))
        if list(inputs) == [f"arr_{place}" for place in range(len(names))] != names:
            inputs = list(inputs.values())
    if hasattr(inputs, "shape"):
        inputs = [inputs]
    if not isinstance(inputs, Mapping | list | tuple):
        raise TypeError(f"inputs must be arrays by name or in order, or a path, got {inputs!r}")
    if not isinstance(inputs, Mapping):
        if len(inputs) != len(names):
            raise ValueError(f"the model takes the inputs {names}, but {len(inputs)} are given")
        return dict(zip(names, inputs, strict=True))
    if not set(names) <= set(inputs):
        raise ValueError(f"the model takes the inputs {names}, but {list(inputs)} are given")
    return inputs


def _fitted(name: str, given: Any, wanted: Value) -> np.ndarray:
    array, shape = np.asarray(given), wanted.shape
    if shape is not None and (
        len(shape) != array.ndim
        or any(isinstance(a, int) and a != b for a, b in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"the input {name!r} must have shape {shape}, got {array.shape}")
    if not can_be_fed(wanted):
        return array
    with np.errstate(all="ignore"):
        fitted = array.astype(wanted.dtype) if array.dtype.kind in "biuf" else None
    if fitted is None or not (fitted.dtype.kind == "f" or np.array_equal(fitted, array)):
        raise ValueError(f"the input {name!r} must hold {wanted.dtype} values, got {array.dtype}")
    return fitted


def given(inputs: Any, wanted: Mapping[str, Value]) -> dict[str, np.ndarray]:
    arrays = _by_name(inputs, list(wanted))
    return {name: _fitted(name, arrays[name], value) for name, value in wanted.items()}


def typical_shapes(wanted: Mapping[str, Value]) -> dict[str, tuple[int, ...]]:
    """Of the inputs that have a rank. Axes of one name get one size."""
    batches = {value.shape[0] for value in wanted.values() if value.shape} - {""}

    def size_of(axis: int, size: int | str) -> int:
        return size if isinstance(size, int) else 1 if axis == 0 or size in batches else _OPEN_SIZE

    return {
        name: tuple(size_of(*pair) for pair in enumerate(value.shape))
        for name, value in wanted.items()
        if value.shape is not None
    }


def _table_rows(model: onnx.ModelProto) -> dict[str, int]:
    """For each value that indexes an embedding, that table's rows."""
    graph = model.graph
    shapes = {info.name: described(info).shape for info in graph.input}
    shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    lookups = (n.input for n in graph.node if n.op_type == "Gather" and len(n.input) == 2)
    return {
        index: shape[0]
        for table, index in lookups
        if len(shape := shapes.get(table) or ()) == 2 and isinstance(shape[0], int) and shape[0]
    }


def seeded(
    model: onnx.ModelProto, wanted: Mapping[str, Value], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """Standard normal floats, masks that end in padding, and integers that are safe to index."""
    if odd := [name for name, v in wanted.items() if name not in shapes or not can_be_fed(v)]:
        raise RunError(f"{odd[0]!r} is no numeric tensor of a known rank, so give the inputs")
    rng, rows, arrays = np.random.default_rng(0), _table_rows(model), {}
    sizes = (
        np.prod(shapes[n], dtype=float) * np.dtype(v.dtype).itemsize for n, v in wanted.items()
    )
    loading.check_size("the model's input", int(sum(sizes)), _MOST_BYTES, "bytes")
    for name, value in wanted.items():
        shape, dtype = shapes[name], np.dtype(value.dtype)
        array: np.ndarray
        if "mask" in name.lower() and shape:
            array = np.broadcast_to(np.arange(shape[-1]) < 0.75 * shape[-1], shape)
        elif dtype.kind == "f":
            array = rng.standard_normal(shape, np.float32)
        else:
            array = rng.integers(
                0, rows.get(name, 256 if dtype == np.uint8 else 2), shape, np.int32
            )
        arrays[name] = np.array(array, dtype)
    return arrays


def fix_shapes(model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> None:
    for info in model.graph.input:
        if info.name in shapes and (element := info.type.tensor_type.elem_type):
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, shapes[info.name]))
