"""From the Hugging Face hub to an ONNX file: `python examples/pretrained.py [resnet18|vit]`.

It loads an ImageNet classifier into Flax, exports it, and classifies scikit-image's photographs in
onnxruntime. The first run downloads the weights: 47 MB for the ResNet, 346 MB for the transformer.
"""

import argparse
import collections
import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
from flax import nnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from skimage import data, transform

import jax_cann

SIDE, CLASSES, TOLERANCE = 224, 1000, 1e-3
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "clock", "coins", "brick")


def convolution(inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> nnx.Conv:
    return nnx.Conv(
        inputs, outputs, (size, size), stride, padding=size // 2, use_bias=False, rngs=rngs
    )


class Residual(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        stride = outputs // inputs
        self.conv1 = convolution(inputs, outputs, 3, stride, rngs)
        self.conv2 = convolution(outputs, outputs, 3, 1, rngs)
        self.bn1, self.bn2 = nnx.BatchNorm(outputs, rngs=rngs), nnx.BatchNorm(outputs, rngs=rngs)
        shortcut = [
            convolution(inputs, outputs, 1, stride, rngs),
            nnx.BatchNorm(outputs, rngs=rngs),
        ]
        self.downsample = nnx.Sequential(*shortcut[: 2 * (stride > 1)])

    def __call__(self, x: jax.Array) -> jax.Array:
        y = nnx.relu(self.bn1(self.conv1(x)))
        return nnx.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nnx.Module):
    REPOSITORY, MEAN, DEVIATION = (
        "timm/resnet18.a1_in1k",
        (0.485, 0.456, 0.406),
        (0.229, 0.224, 0.225),
    )
    # From our names to the checkpoint's.
    RENAMES = ((r"stages\.(\d)", lambda match: f"layer{int(match[1]) + 1}"), (r"\.layers", ""))

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.conv1, self.bn1 = convolution(3, 64, 7, 2, rngs), nnx.BatchNorm(64, rngs=rngs)
        self.stages = nnx.List(
            nnx.Sequential(Residual(max(width // 2, 64), width, rngs), Residual(width, width, rngs))
            for width in (64, 128, 256, 512)
        )
        self.fc = nnx.Linear(512, CLASSES, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        x = nnx.max_pool(nnx.relu(self.bn1(self.conv1(x))), (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage in self.stages:
            x = stage(x)
        return self.fc(x.mean((1, 2)))


class Encoder(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.layernorm_before, self.layernorm_after = (
            nnx.LayerNorm(width, epsilon=1e-12, rngs=rngs) for _ in range(2)
        )
        self.query, self.key, self.value, self.merge = (
            nnx.Linear(width, width, rngs=rngs) for _ in range(4)
        )
        self.intermediate = nnx.Linear(width, 4 * width, rngs=rngs)
        self.output = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        y = self.layernorm_before(x)
        heads = (
            layer(y).reshape(*x.shape[:2], -1, 64) for layer in (self.query, self.key, self.value)
        )
        x += self.merge(nnx.dot_product_attention(*heads).reshape(x.shape))
        return x + self.output(
            nnx.gelu(self.intermediate(self.layernorm_after(x)), approximate=False)
        )


class VisionTransformer(nnx.Module):
    REPOSITORY, MEAN, DEVIATION = "google/vit-base-patch16-224", (0.5,) * 3, (0.5,) * 3
    RENAMES = (
        (r"^(cls_token|position_embeddings|patch_embeddings)", r"embeddings.\1"),
        (r"patch_embeddings", r"\g<0>.projection"),
        (r"^layers", "encoder.layer"),
        (r"query|key|value", r"attention.attention.\g<0>"),
        (r"merge", "attention.output"),
        (r"intermediate|output", r"\g<0>.dense"),
        (r"^(?!classifier)", "vit."),
    )

    def __init__(self, rngs: nnx.Rngs, width: int = 768, depth: int = 12) -> None:
        self.patch_embeddings = nnx.Conv(3, width, (16, 16), 16, rngs=rngs)
        self.cls_token = nnx.Param(jnp.zeros((1, 1, width)))
        self.position_embeddings = nnx.Param(jnp.zeros((1, (SIDE // 16) ** 2 + 1, width)))
        self.layers = nnx.List(Encoder(width, rngs) for _ in range(depth))
        self.layernorm = nnx.LayerNorm(width, epsilon=1e-12, rngs=rngs)
        self.classifier = nnx.Linear(width, CLASSES, rngs=rngs)

    def __call__(self, x: jax.Array) -> jax.Array:
        patches = jax.lax.collapse(self.patch_embeddings(x), 1, 3)
        x = jnp.concatenate([jnp.tile(self.cls_token[...], (x.shape[0], 1, 1)), patches], 1)
        x += self.position_embeddings[...]
        for layer in self.layers:
            x = layer(x)
        return self.classifier(self.layernorm(x[:, 0]))


NETWORKS: dict[str, Any] = {"resnet18": ResNet18, "vit": VisionTransformer}
_PYTORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "var": "running_var",
}


def loaded(kind: Any, checkpoint: Mapping[str, np.ndarray]) -> nnx.Module:
    """A network with PyTorch's weights, ready for evaluation."""
    graph, state = nnx.split(nnx.eval_shape(lambda: kind(nnx.Rngs(0))))
    for (*path, leaf), variable in nnx.to_flat_state(state):
        name = ".".join(map(str, [*path, _PYTORCH_NAMES.get(leaf, leaf)]))
        for pattern, replacement in kind.RENAMES:
            name = re.sub(pattern, replacement, name)
        array = checkpoint[name]
        if leaf == "kernel":  # from (outputs, inputs, ...) to (..., inputs, outputs)
            array = array.transpose(*range(2, array.ndim), 1, 0)
        variable.set_value(jnp.asarray(array))
    network = nnx.merge(graph, state)
    network.eval()
    return network


def photograph(name: str, kind: Any) -> np.ndarray:
    """Its central square, as the network was trained to see it."""
    pixels = np.atleast_3d(getattr(data, name)())
    side = min(pixels.shape[:2])
    top, left = ((size - side) // 2 for size in pixels.shape[:2])
    square = transform.resize(pixels[top : top + side, left : left + side], (SIDE, SIDE))
    return ((square - kind.MEAN) / kind.DEVIATION).astype(np.float32)


def classify(network: Any, labels: Mapping[str, str], output: Path) -> float:
    """Returns the largest difference between the logits of onnxruntime and of JAX."""
    images = np.stack([photograph(name, network) for name in PHOTOGRAPHS])
    start = time.perf_counter()
    model = jax_cann.onnx.export(network, images[:1], dynamic_batch=True)
    print(f"exported and verified in {time.perf_counter() - start:.1f} s")
    onnx.save(model, output)
    nodes = collections.Counter(node.op_type for node in model.graph.node)
    print(
        f"wrote {output}, with {nodes.total()} nodes:",
        *(f"{n} {op}" for op, n in nodes.most_common()),
        sep="  ",
    )

    (logits,) = onnxruntime.InferenceSession(output).run(None, {"input_0": images})
    for name, row in zip(PHOTOGRAPHS, np.asarray(jax.nn.softmax(logits)), strict=True):
        print(f"{name:>10}  {row.max():4.0%}  {labels[str(row.argmax())]}")
    difference = float(abs(logits - nnx.jit(type(network).__call__)(network, images)).max())
    print(f"the logits are within {difference:.1e} of JAX's")
    return difference


def main(name: str, output: Path) -> None:
    kind = NETWORKS[name]
    network = loaded(kind, load_file(hf_hub_download(kind.REPOSITORY, "model.safetensors")))
    # The ResNet's repository has no names for ImageNet's classes.
    config = Path(hf_hub_download(VisionTransformer.REPOSITORY, "config.json"))
    if not classify(network, json.loads(config.read_bytes())["id2label"], output) <= TOLERANCE:
        raise SystemExit(f"that is more than {TOLERANCE}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", nargs="?", type=str.lower, choices=NETWORKS, default="resnet18")
    parser.add_argument("--output", type=Path, help="the model's file (default: NETWORK.onnx)")
    arguments = parser.parse_args()
    main(arguments.network, arguments.output or Path(f"{arguments.network}.onnx"))
