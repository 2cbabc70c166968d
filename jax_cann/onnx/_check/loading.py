"""Reads a model that nobody vouches for, within stated limits."""

import collections
import functools
import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from jax_cann.onnx._atc.nodes import graphs_in

MOST_BYTES = 2**31 - 2**27  # protobuf's limit, less room for the simulation's nodes
MOST_NODES = 200_000
MOST_ELEMENTS = 2**30
_DEEPEST_CALL = 64


def check_size(what: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"{what} has {size:,} {unit}, and the limit is {limit:,}")


def check_elements(name: str, shape: Any) -> None:
    sizes = [size for size in shape or () if isinstance(size, int)]
    check_size(f"the tensor {name!r}", math.prod(sizes), MOST_ELEMENTS, "elements")


def regular_file(path: Path) -> Path:
    """Reading a pipe or a device might never end."""
    if not path.is_file():
        raise FileNotFoundError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    return path


def _tensors_in(message: Message) -> Iterator[onnx.TensorProto]:
    """It also refuses text that is not UTF-8, which protobuf hands out as bytes."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_MESSAGE, field.TYPE_STRING):
            continue
        value = getattr(message, field.name)
        is_one = isinstance(value, Message | str | bytes)
        for item in ([value] if message.HasField(field.name) else []) if is_one else value:
            if isinstance(item, bytes):
                raise ValueError(f"the model's {field.name} {item[:40]!r} is not UTF-8")
            if isinstance(item, Message):
                yield from _tensors_in(item)
    if isinstance(message, onnx.TensorProto):
        yield message


def _extent(tensor: onnx.TensorProto, folder: Path | None) -> tuple[Path, int, int]:
    """The file, offset and length of external data."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, subject = entries.get("location", ""), f"the data of {tensor.name!r}"
    if folder is None:
        raise ValueError(f"{subject} is in another file: pass the model's path")
    path = Path(os.path.realpath(folder / location))
    if not path.is_relative_to(folder):
        raise ValueError(f"{subject} is at {location!r}, outside the model's folder: copy it there")
    size = regular_file(path).stat().st_size
    if not all(entries.get(key, "0").isdecimal() for key in ("offset", "length")):
        raise ValueError(f"{subject} has an offset or a length that is no whole number")
    offset = int(entries.get("offset", 0))
    length = int(entries.get("length", size - offset))
    if not offset <= offset + length <= size:
        raise ValueError(f"{subject} runs past the end of {location!r}: is that file complete?")
    return path, offset, length


def _protos_in(nodes: Any) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for _, graph in graphs_in(node):
            yield from _protos_in(graph.node)


def _check_node_count(model: onnx.ModelProto) -> None:
    """With every call of a local function written out, which a small file can make endless."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    @functools.cache
    def expanded(key: Any, depth: int) -> int:
        if depth > _DEEPEST_CALL:
            raise ValueError(f"the model's functions call each other over {_DEEPEST_CALL} deep")
        body = model.graph.node if key is None else functions[key].node
        calls = [(node.domain, node.op_type, node.overload) for node in _protos_in(body)]
        return len(calls) + sum(expanded(call, depth + 1) for call in calls if call in functions)

    check_size("the model", expanded(None, 0), MOST_NODES, "nodes")


def load(given: Any) -> tuple[onnx.ModelProto, list[Path]]:
    """A copy of the model with all its data in it, and the files that it is from."""
    model, folder, files = onnx.ModelProto(), None, []
    if isinstance(given, onnx.ModelProto):
        model.CopyFrom(given)
        size = 0
    elif isinstance(given, str | os.PathLike):
        files.append(path := regular_file(Path(given)))
        folder = path.parent.resolve()
        check_size(str(path), size := path.stat().st_size, MOST_BYTES, "bytes")
        try:
            model.ParseFromString(path.read_bytes())
        except DecodeError:
            raise ValueError(f"{path} is not an ONNX model, or is cut short") from None
    else:
        raise TypeError(f"model must be an onnx.ModelProto or a path, got {type(given).__name__}")
    if not model.graph.output:
        raise ValueError(f"{files[0] if files else 'the model'} holds no ONNX graph with an output")
    _check_node_count(model)
    tensors = list(_tensors_in(model))
    for tensor in tensors:
        check_elements(tensor.name, tensor.dims)
    external = [(t, _extent(t, folder)) for t in tensors if t.data_location == t.EXTERNAL]
    size = size or sum(len(tensor.raw_data) for tensor in tensors)
    check_size("the model", size + sum(e[2] for _, e in external), MOST_BYTES, "bytes")
    for tensor, (path, offset, length) in external:
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
        tensor.data_location = tensor.DEFAULT
        del tensor.external_data[:]
    return model, [*files, *{path for _, (path, _, _) in external}]


def take_weights(model: onnx.ModelProto) -> tuple[bytes, set[str]]:
    """Makes inputs of the large initializers, so that the rest is quick to copy and to change.

    Returns a serialized model of those alone, and their names. Protobuf merges what is joined.
    """
    graph, weights = model.graph, onnx.ModelProto()
    declared = {info.name for info in graph.input}
    for index in reversed(range(len(graph.initializer))):
        if math.prod((tensor := graph.initializer[index]).dims) > 1024:
            weights.graph.initializer.append(tensor)
            if tensor.name not in declared:
                info = onnx.helper.make_tensor_value_info(
                    tensor.name, tensor.data_type, tensor.dims
                )
                graph.input.append(info)
            del graph.initializer[index]
    return weights.SerializeToString(), {tensor.name for tensor in weights.graph.initializer}


def name_as_atc_does(model: onnx.ModelProto) -> None:
    """ge/parser/parser/onnx/onnx_parser.cc:879-901 numbers the nodes that have no name."""
    waiting, numbers = collections.deque([model.graph]), itertools.count()
    while waiting:
        for node in waiting.popleft().node:
            node.name = node.name or f"{node.op_type}_{next(numbers)}"
            waiting += (graph for _, graph in graphs_in(node))
