"""Control flow, configurations, caches and export."""

import concurrent.futures
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import jax_cann
from tests.support import assert_close, assert_same_bits, normal, uniform
from tests.transformations.table import every_row, squared


def value_and_gradient(row, function):
    return jax.value_and_grad(squared(function), tuple(range(row.moving)))


def in_scan(function):
    return lambda *a: lax.scan(lambda c, _: (c, function(*c)), a, length=2)[1][1]


def in_cond(function):
    return lambda *a: lax.cond(a[0].sum() < np.inf, function, lambda *a: -function(*a), *a)


@every_row
@pytest.mark.parametrize("wrap", [in_scan, in_cond, jax.checkpoint])
@pytest.mark.sampled
def test_control_flow(row, lowering, wrap):
    function, arguments = row.function(lowering), row.arguments()
    expected = value_and_gradient(row, function)(*arguments)
    assert_close(jax.jit(value_and_gradient(row, wrap(function)))(*arguments), expected)


@every_row
def test_while_loop_eval_shape_and_donation(row, lowering):
    function, arguments = row.function(lowering), row.arguments()
    y = function(*arguments)
    _, total = lax.while_loop(
        lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] + function(*arguments)), (0, 0 * y)
    )
    assert_close(total, 2 * y)
    shape = jax.eval_shape(function, *arguments)
    assert (shape.shape, shape.dtype) == (y.shape, y.dtype)
    donating = jax.jit(lambda *a: (function(*a), -a[0]), donate_argnums=0)
    assert_close(donating(*map(jnp.array, arguments)), (y, -arguments[0]))


CONFIGURATIONS = {
    "disable_jit": jax.disable_jit,
    "x64": jax.enable_x64,
    "strict_dtypes": lambda: jax.numpy_dtype_promotion("strict"),
    "debug_nans": lambda: jax.debug_nans(True),
    "check_leaks": jax.checking_leaks,
}


@every_row
@pytest.mark.parametrize("name", CONFIGURATIONS)
@pytest.mark.sampled
def test_configurations(row, lowering, name):
    run = value_and_gradient(row, row.function(lowering))
    expected = run(*row.arguments())
    with CONFIGURATIONS[name]():
        assert_close(run(*row.arguments()), expected)


@pytest.mark.parametrize("name", CONFIGURATIONS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("lowering", ["jax"])
@pytest.mark.sampled
def test_configurations_with_the_other_options(lowering, name, dtype):
    x, key = normal(0, (2, 5, 4, 2), dtype), jax.random.key(1)

    def run(x):
        y = jax_cann.extract_glimpse_v2(
            x, (7, 3), [[0, 1], [2, 0]], False, False, noise="gaussian", key=key
        )
        y = jax_cann.dropout(
            y, jnp.asarray(0.5, dtype), key, noise_shape=(2, 1, 3, 1), lowering=lowering
        )
        return jax_cann.grid_sample(
            y, uniform(1, (2, 2, 2, 2)), "nearest", "reflection", lowering=lowering
        )

    expected = run(x)
    with CONFIGURATIONS[name]():
        assert_close(run(x), expected)


@every_row
@pytest.mark.sampled
def test_a_second_eager_call_compiles_nothing(row, lowering, caplog):
    jax.clear_caches()
    with jax.log_compiles():
        for seed in range(2):
            row.function(lowering)(*row.arguments(seed))
            assert caplog.text.count("Finished XLA compilation") == 1


@every_row
def test_eight_threads_at_once(row):
    run = jax.jit(value_and_gradient(row, row.function("native")))
    arguments = [row.arguments(seed, n=4096) for seed in range(8)]
    expected = [run(*each)[1] for each in arguments]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda each: jax.block_until_ready(run(*each))[1], arguments * 4, timeout=120)
        )
    assert_same_bits(results, expected * 4)


def reloaded(function, *arguments, **options):
    saved = export.export(
        jax.jit(function), disabled_checks=jax_cann.export_safety_checks(), **options
    )
    return export.deserialize(saved(*arguments).serialize(vjp_order=1))


@every_row
@pytest.mark.sampled
def test_export_with_a_symbolic_batch(row, lowering):
    function = row.function(lowering)
    (size,) = export.symbolic_shape("n")
    shapes = [
        jax.ShapeDtypeStruct((size, *a.shape[1:]) if index in row.batched else a.shape, a.dtype)
        for index, a in enumerate(row.arguments())
    ]
    program = reloaded(function, *shapes)
    assert ("@jax_cann_" in program.mlir_module()) == (lowering == "native")
    for n in (1, 5):
        arguments = row.arguments(n=n)
        assert_close(
            value_and_gradient(row, program.call)(*arguments),
            value_and_gradient(row, function)(*arguments),
        )


def test_export_of_dropout_whose_layout_depends_on_the_batch(lowering):
    def function(x):
        return jax_cann.drop_out_v3(x, 0.5, 3, lowering=lowering)

    program = reloaded(function, jax.ShapeDtypeStruct(export.symbolic_shape("n, 3"), np.float16))
    for n in (1, 2, 4, 8, 301):
        x = normal(0, (n, 3), "float16")
        assert_same_bits(program.call(x), function(x))


@every_row
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_platforms_get_no_custom_call_of_ours(row, platform):
    run = jax.jit(value_and_gradient(row, row.function("auto")))
    module = export.export(run, platforms=[platform])(*row.arguments()).mlir_module()
    assert "@jax_cann_" not in module


@pytest.mark.slow
def test_the_persistent_compilation_cache(tmp_path):
    script = f"""
        import jax, numpy as np
        from tests.transformations.table import ROWS, squared
        jax.config.update("jax_num_cpu_devices", 2)
        jax.config.update("jax_compilation_cache_dir", {str(tmp_path)!r})
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        events = []
        jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
        mesh = jax.make_mesh((2,), ("n",), (jax.sharding.AxisType.Auto,))
        for row in ROWS:
            x, *rest = row.arguments()
            x = jax.device_put(x, jax.NamedSharding(mesh, jax.P("n")))
            print(np.sum(np.asarray(jax.jit(jax.grad(squared(row.function("native"))))(x, *rest))))
        print(sum(name.endswith("cache_hits") for name in events))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    first, second = (subprocess.check_output(command, text=True).split() for _ in range(2))
    assert first[:-1] == second[:-1]
    assert int(first[-1]) == 0
    assert int(second[-1]) >= len(first[:-1])
