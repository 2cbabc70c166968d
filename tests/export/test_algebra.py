"""Linear algebra, complex numbers and Fourier transforms."""

import jax
import jax.numpy as jnp
import jax.scipy.fft
import jax.scipy.linalg
import numpy as np
import pytest
from jax import lax

from tests.export.support import check
from tests.support import normal

SQUARE, TALL = normal(0, (2, 3, 3)) + 2 * np.eye(3, dtype="f"), normal(1, (2, 5, 3))
FLAT = np.float32([[[1, 2, 0], [2, 4, 0], [-1, 3, 0]]])  # of rank 2, as a plane's points give


def positive(a):
    return a @ a.mT + jnp.eye(a.shape[-2])


def triangular_solves(a, b):
    flags = ("left_side", "lower", "transpose_a", "unit_diagonal")
    options = [dict(zip(flags, map(bool, bits), strict=True)) for bits in np.ndindex(2, 2, 2, 2)]
    return [lax.linalg.triangular_solve(a, b.mT if o["left_side"] else b, **o) for o in options]


def decomposed(a):
    """What does not depend on the vectors' signs."""
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    whole, (w, v) = jnp.linalg.svd(a)[0], jnp.linalg.eigh(a.mT @ a)
    return s, (u * s[..., None, :]) @ vt, whole @ whole.mT, w, (v * w[..., None, :]) @ v.mT


def bands(a, b):
    return lax.linalg.tridiagonal_solve(
        a[:, 0].at[:, 0].set(0), a[:, 1], a[:, 2].at[:, -1].set(0), b.mT
    )


LINEAR = {
    "inverse": lambda a, b: (jnp.linalg.inv(a), jnp.linalg.solve(a, b.mT), jnp.linalg.slogdet(a)),
    "lu": lambda a, b: (lax.linalg.lu(b), lax.linalg.lu(b.mT), jnp.linalg.det(positive(b))),
    "triangular": triangular_solves,
    "cholesky": lambda a, b: (
        jnp.linalg.cholesky(positive(a)),
        lax.linalg.cholesky_update(jnp.linalg.cholesky(positive(a[0])).T, b[0, 0]),
        lax.linalg.symmetric_product(b, positive(b), alpha=2.0, beta=0.5, symmetrize_output=True),
    ),
    "qr": lambda a, b: (jnp.linalg.qr(b), jnp.linalg.qr(b, "complete"), jnp.linalg.qr(b.mT, "raw")),
    "reflections": lambda a, b: (
        [
            lax.linalg.ormqr(b, a[:, 0] / 4, b if left else b.mT, left=left, transpose=turned)
            for left in (True, False)
            for turned in (True, False)
        ],
        jax.scipy.linalg.hessenberg(positive(b), calc_q=True),
        [lax.linalg.tridiagonal(positive(b), lower=lower)[1:] for lower in (True, False)],
    ),
    "banded": bands,
    "spectra": lambda a, b: (
        decomposed(b.mT),
        jnp.linalg.pinv(a),
        jnp.linalg.norm(b[..., :2], 2, (1, 2)),
    ),
    "eigenvalues": lambda a, b: [
        part(jnp.linalg.eigvals(b[:, i : i + 2, :2]))
        for i in range(4)
        for part in (jnp.real, jnp.imag)
    ],
    "ragged": lambda a, b: lax.ragged_dot(b[0], jnp.stack([a[0], a[-1]]), jnp.array([1, 3])),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_algebra(name):
    check(LINEAR[name], SQUARE, TALL, dynamic_batch=name == "inverse")


def test_a_matrix_of_low_rank_has_orthogonal_singular_vectors():
    check(decomposed, FLAT)


def parts(function):
    return lambda x: jax.tree.map(lambda z: jnp.stack([z.real, z.imag]), function(x))


def arithmetic(x):
    z, w = lax.complex(x, x[::-1]), jnp.exp(1j * x) + (2 - 1j)
    picked = z[:, jnp.array([3, 9])].at[0].add(1j), jnp.take(z, jnp.array([1, 0]), 1)
    return (
        z * w,
        z / w,
        abs(z),
        jnp.angle(z),
        z**-2,
        jnp.sqrt(w),
        jnp.log(w),
        z @ w.conj().T,
        picked,
        jnp.sort(z),
    )


def recurrence(x):
    """As in a state-space layer."""
    decay = np.exp(np.complex64(-0.1 + 0.7j) * np.arange(8, dtype="f"))
    _, states = lax.scan(lambda h, row: (decay * h + row,) * 2, jnp.zeros(8, "complex64"), x)
    return lax.cond(x[0, 0] > 0, jnp.conj, jnp.square, states)


FOURIER = {
    "arithmetic": arithmetic,
    "recurrence": recurrence,
    "each kind": lambda x: [
        f(x)
        for f in (
            jnp.fft.fft,
            jnp.fft.ifft2,
            jnp.fft.rfft,
            jnp.fft.rfft2,
            jnp.fft.irfft,
            jax.scipy.fft.dct,
        )
    ],
    "phases": lambda x: jnp.angle(jnp.fft.rfft(x)),
    "odd lengths": lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x, (3, 7)) * (1 + 2j), (3, 7)),
    "long": lambda x: (jnp.fft.rfft(x, 1200), jnp.fft.irfft(x * 1j, 2048)),
}


@pytest.mark.parametrize("name", FOURIER)
def test_complex_numbers_inside_a_model(name):
    check(parts(FOURIER[name]), normal(2, (3, 8)), dynamic_batch=name in ("arithmetic", "long"))
