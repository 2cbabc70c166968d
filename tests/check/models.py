"""Small models in ONNX's text form, and stand-ins for an installed CANN."""

import json

import onnx

from jax_cann.onnx._check.runner import Runner

CHIP = "ascend910b"
# It overflows in float16 once x reaches 256.
NORM = """(float[N, 3] x) => (float[N, 3] y) {
    [shift] a = Relu(x)
    [square] b = Mul(a, a)
    [root] c = Sqrt(b)
    [last] y = Neg(c)
}"""
LARGE = [[1.0, 2.0, 300.0]]


def model(graph, opset=18, **domains):
    imports = ", ".join(f'"{name}": {v}' for name, v in ({"": opset} | domains).items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {graph}")


def saved(folder, graph=NORM, name="model.onnx", **options):
    onnx.save(model(graph, **options), folder / name)
    return folder / name


def by_name(report):
    return {node.name: node for node in report.nodes}


def installation(home, ai_core, ai_cpu=(), chip=CHIP, part="math"):
    root = home / "opp/built-in/op_impl"
    tables = {
        f"ai_core/tbe/config/{chip}/aic-{chip}-ops-info-{part}.json": ai_core,
        "aicpu/aicpu_kernel/config/aicpu_kernel.json": {op: {} for op in ai_cpu},
    }
    for name, table in tables.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(table))
    return home


def kernel(dtypes="float16,float", reduce=None):
    flag = {"precision_reduce": {"flag": reduce}} if reduce else {}
    return {"input0": {"dtype": dtypes}} | flag


class LastingRunner(Runner):
    def __exit__(self, *error):
        """Ends the process only after a fault, when the runner calls this with no arguments."""
        if not error:
            super().__exit__()
