"""Our export of ResNet-18 beside PyTorch's, both in onnxruntime: `python -m benchmarks.export`."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

import jax_cann
from benchmarks import report, timing
from examples import pretrained
from jax_cann._base.table import format_table


def _unit(inputs: int, outputs: int, size: int, stride: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _unit(inputs, outputs, 3, outputs // inputs)
        self.conv2, self.bn2 = _unit(outputs, outputs, 3, 1)
        self.downsample = nn.Sequential(*(_unit(inputs, outputs, 1, 2) if outputs > inputs else ()))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class _ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _unit(3, 64, 7, 2)
        for index, width in enumerate((64, 128, 256, 512), 1):
            blocks = _Residual(max(width // 2, 64), width), _Residual(width, width)
            self.add_module(f"layer{index}", nn.Sequential(*blocks))
        self.fc = nn.Linear(512, pretrained.CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))


def _runner(model: Any, x: np.ndarray) -> Callable[[], np.ndarray]:
    options = onnxruntime.SessionOptions()
    # One session's idle threads would take the cores from the other's.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {model.graph.input[0].name: x})[0]


def twins(batch: int) -> tuple[nn.Module, Any, torch.Tensor]:
    """The network in PyTorch and in Flax, with the same random weights, and an input."""
    torch.manual_seed(0)
    theirs, x = _ResNet18(), torch.randn(batch, 3, pretrained.SIDE, pretrained.SIDE)
    theirs(x)  # gives the batch norms statistics
    checkpoint = {name: array.numpy() for name, array in theirs.eval().state_dict().items()}
    return theirs, pretrained.loaded(pretrained.ResNet18, checkpoint), x


def main(batch: int, rounds: int) -> None:
    theirs, ours, x = twins(batch)
    images = x.permute(0, 2, 3, 1).contiguous().numpy()
    exports = {
        "jax-cann": (lambda: jax_cann.onnx.export(ours, images), images),
        "PyTorch": (
            lambda: torch.onnx.export(theirs, (x,), opset_version=18, verbose=False).model_proto,
            x.numpy(),
        ),
    }
    rows, runners = [], []
    for name, (export, given) in exports.items():
        start = time.perf_counter()
        model = export()
        kinds = [node.op_type for node in model.graph.node]
        rows.append(
            [
                name,
                f"{time.perf_counter() - start:.1f}",
                str(len(kinds)),
                str(kinds.count("Transpose")),
            ]
        )
        runners.append(_runner(model, given))
    np.testing.assert_allclose(runners[0](), runners[1](), 1e-3, 1e-3)
    turns = [list(map(timing.one_turn, runners)) for _ in range(rounds)]
    for row, seconds in zip(rows, zip(*turns, strict=True), strict=True):
        row.append(f"{1e3 * statistics.median(seconds):.1f}")
    print(report.machine()["cpu"], f"batch {batch}", sep=", ", end="\n\n")
    print(format_table(["exporter", "export (s)", "nodes", "transposes", "run (ms)"], rows))
    print(f"\nours takes {statistics.median(a / b for a, b in turns):.2f}x the time of PyTorch's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=25)
    main(**vars(parser.parse_args()))
