"""A data-parallel training step in two processes: `python examples/data_parallel.py`.

Each process holds half of a batch of shifted pictures. Together they learn the one template that
all of them show, through grid_sample and dropout. The template's gradient is summed over both.
"""

import socket
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jax_cann

PROCESSES, BATCH, SIZE, STEPS = 2, 16, 32, 40


def views(template: jax.Array, grids: jax.Array) -> jax.Array:
    return jax.vmap(lambda grid: jax_cann.grid_sample(template, grid[None])[0])(grids)


def batch() -> tuple[np.ndarray, np.ndarray]:
    centres = (np.arange(SIZE, dtype=np.float32) + 0.5) * 2 / SIZE - 1
    identity = np.stack(np.meshgrid(centres, centres), -1)
    grids = 0.8 * identity + np.random.default_rng(0).uniform(-0.1, 0.1, (BATCH, 1, 1, 2))
    return grids.astype(np.float32), np.cos(8 * np.linalg.norm(grids, axis=-1))[:, None].astype(
        np.float32
    )


@jax.jit
def step(
    template: jax.Array, grids: jax.Array, pictures: jax.Array, seed: int
) -> tuple[jax.Array, jax.Array]:
    def loss(template: jax.Array) -> jax.Array:
        errors = views(template, grids) - pictures
        return jnp.mean(jax_cann.drop_out_v3(errors**2, 0.25, seed)[0])

    value, gradient = jax.value_and_grad(loss)(template)
    return template - 200 * gradient, value


def train(grids: jax.Array | np.ndarray, pictures: jax.Array | np.ndarray) -> list[float]:
    template, losses = np.zeros((1, 1, SIZE, SIZE), np.float32), []
    for seed in range(STEPS):
        template, loss = step(template, grids, pictures, seed)
        losses.append(float(loss))
    return losses


def work(address: str, index: int) -> None:
    jax.distributed.initialize(address, PROCESSES, index, coordinator_bind_address=address)
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (jax.sharding.AxisType.Auto,))
    sharding = jax.NamedSharding(mesh, jax.P("batch"))
    halves = (np.split(array, PROCESSES)[index] for array in batch())
    losses = train(*(jax.make_array_from_process_local_data(sharding, half) for half in halves))
    if index == 0:
        print(f"loss on {jax.process_count()} processes: {losses[0]:.6g} -> {losses[-1]:.6g}")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    workers = [
        subprocess.Popen([sys.executable, __file__, address, str(i)]) for i in range(PROCESSES)
    ]
    sys.exit(max(abs(worker.wait()) for worker in workers))


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2])) if len(sys.argv) > 1 else main()
