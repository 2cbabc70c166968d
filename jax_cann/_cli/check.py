"""Say what a chip will do with an ONNX model: parsers, routes, float16, and the atc command."""

import argparse

import jax_cann
from jax_cann.targets._routing import FORCE_FLOAT16, PRECISION_MODES


def _share(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no share such as 0.01 or 1%") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.onnx")
    add("--target", required=True, metavar="CHIP", help="a chip's name or soc_version")
    add(
        "--inputs", metavar="FILE.npz", help="arrays under the inputs' names (default: seeded ones)"
    )
    add(
        "--precision-mode",
        "--precision_mode",
        default=FORCE_FLOAT16,
        metavar="MODE",
        help=f"{', '.join(PRECISION_MODES)} (default: %(default)s, as in ATC)",
    )
    add(
        "--tolerance",
        type=_share,
        default=0.01,
        metavar="T",
        help="an output's error over its largest value (default: 0.01, or 1%%)",
    )
    add(
        "--keep-dtype",
        "--keep_dtype",
        metavar="FILE",
        help="write the nodes to keep in float32 here",
    )
    add("--cann-home", metavar="DIR", help="an installed CANN (default: $ASCEND_HOME_PATH)")
    add("--json", action="store_true", help="print JSON, which has every node")
    parser.epilog = (
        "The status is 0 if every node parses and the precision holds, 1 if not, and 2 for a file"
        " or an argument that cannot be used."
    )


def run(options: argparse.Namespace) -> None:
    names = "inputs", "precision_mode", "tolerance", "keep_dtype", "cann_home"
    try:
        report = jax_cann.onnx.check(
            options.model, options.target, **{name: getattr(options, name) for name in names}
        )
    except (ValueError, TypeError, OSError, ModuleNotFoundError) as error:
        options.fail(str(error))
    # Before printing, since the reader may leave early.
    options.status = int(not report.ok)
    print(report.to_json() if options.json else report)
