"""What a benchmark row is made of."""

import dataclasses
import functools
import importlib
import importlib.util
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

OURS = ("auto", "native", "jax")
COPY_FLOOR = "copy floor"


@dataclasses.dataclass(frozen=True)
class Contender:
    # One complete call. Its results may be of any array type.
    run: Callable[[], Sequence[Any]]
    # The results to check, in our layout, where they are not simply those of `run`.
    comparable: Callable[[], Sequence[Any]] | None = None
    # For one whose results rightly differ from ours: raises ValueError if they are wrong.
    check_itself: Callable[[], None] | None = None
    # For a jitted function: its compile time, and the memory that it needs beyond its arguments.
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    # The same call, with no wait for a GPU to finish it.
    queue: Callable[[], Any] | None = None


@dataclasses.dataclass(frozen=True)
class Case:
    operator: str
    name: str
    direction: str  # "forward", or "backward" for forward plus backward
    contenders: dict[str, Contender]
    # Results agree within this fraction of their typical size.
    tolerance: float


@functools.cache
def peer(module: str) -> Any:
    """A peer's module, or None where it is not installed."""
    return importlib.import_module(module) if importlib.util.find_spec(module) else None


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def jitted(function: Callable[..., Sequence[Any]], *arguments: Any) -> Contender:
    placed = jax.device_put(arguments)
    compiled_function = jax.jit(function)
    start = time.perf_counter()
    memory: Any = compiled_function.lower(*placed).compile().memory_analysis()
    return Contender(
        lambda: jax.block_until_ready(compiled_function(*placed)),
        compile_seconds=time.perf_counter() - start,
        peak_bytes=memory.temp_size_in_bytes + memory.output_size_in_bytes,
        queue=(lambda: compiled_function(*placed)) if on_gpu() else None,
    )


def copy_floor(*results: Any) -> dict[str, Contender]:
    """A jitted `a + 1` on arrays like the results."""
    arrays = [np.ones(result.shape, result.dtype) for result in results]
    return {COPY_FLOOR: jitted(lambda *values: [a + 1 for a in values], *arrays)}


def device_copy(size: int) -> dict[str, Contender]:
    """The floor on a GPU: `size` bytes in all, half of them read and half written."""
    return {COPY_FLOOR: jitted(lambda a: [a + 1], jnp.ones(size // 8, np.float32))}


def with_gradients(function: Callable[..., jax.Array], count: int) -> Callable[..., Sequence[Any]]:
    """Takes dy first, and returns the result and its gradients in the first `count` arguments."""

    def forward_and_backward(dy: jax.Array, *arguments: jax.Array) -> Sequence[jax.Array]:
        y, pull_back = jax.vjp(
            lambda *moving: function(*moving, *arguments[count:]), *arguments[:count]
        )
        return (y, *pull_back(dy))

    return forward_and_backward


def in_jax(
    function: Callable[..., jax.Array], arguments: Sequence[Any], dy: Any = None, count: int = 1
) -> Contender:
    """Forward only if there is no `dy`."""
    if dy is None:
        return jitted(lambda *values: [function(*values)], *arguments)
    return jitted(with_gradients(function, count), dy, *arguments)


@dataclasses.dataclass(frozen=True)
class Workload:
    """One row's call. Its first `moving` arguments are floating, and get gradients."""

    function: Callable[..., jax.Array]  # ours, which takes `lowering`
    arguments: Sequence[np.ndarray]
    # peers(dy, *floating arguments), for forward plus backward, or with no dy for forward alone.
    peers: Callable[..., dict[str, Contender]]
    moving: int = 1
    tolerance: float = 0  # where the result's dtype does not tell


def _to_tensor(array: np.ndarray) -> Any:
    torch = peer("torch")
    if array.dtype == jnp.bfloat16:
        return _to_tensor(array.astype(np.float32)).to(torch.bfloat16)
    return torch.tensor(array, device="cuda" if on_gpu() else "cpu")


def in_pytorch(
    function: Callable[..., Any], arguments: Sequence[np.ndarray], dy: Any = None, count: int = 1
) -> Contender:
    """The counterpart of `in_jax`."""
    torch = peer("torch")
    tensors = [_to_tensor(argument) for argument in arguments]
    upstream = None if dy is None else _to_tensor(dy)
    moving = [] if dy is None else [tensor.requires_grad_() for tensor in tensors[:count]]

    def queue() -> Sequence[Any]:
        y = function(*tensors)
        return (y, *torch.autograd.grad(y, moving, upstream)) if moving else (y,)

    def run() -> Sequence[Any]:
        results = queue()
        torch.cuda.synchronize()
        return results

    return Contender(run, queue=queue) if on_gpu() else Contender(queue)


def has_onnxruntime() -> bool:
    return bool(peer("onnx") and peer("onnxruntime")) and not on_gpu()


def in_onnxruntime(nodes: Sequence[Any], **feeds: np.ndarray) -> Contender:
    """The nodes' result is named y."""
    onnx, runtime = peer("onnx"), peer("onnxruntime")
    make = onnx.helper
    inputs = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    graph = make.make_graph(nodes, "row", inputs, [onnx.ValueInfoProto(name="y")])
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 20)], ir_version=9)
    options = runtime.SessionOptions()
    # Or its threads would spin on through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(model.SerializeToString(), options)
    return Contender(lambda: session.run(None, feeds))


def to_numpy(result: Any) -> np.ndarray:
    if hasattr(result, "detach"):
        result = result.detach().float().cpu()
    return np.asarray(result).astype(np.float32)


def normal(seed: int, shape: Sequence[int], dtype: Any) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(jnp.dtype(dtype))


def tolerance_for(dtype: Any) -> float:
    """Wide enough for peers that round a pixel coordinate differently, in a wide image."""
    if jnp.issubdtype(dtype, jnp.integer):
        return 0.0
    return max(2e-3, 2 * float(jnp.finfo(dtype).eps))
