"""Builds the CUDA kernels for the host, with the sanitizers, and runs `pytest --cuda=host`."""

import os
import subprocess
import sys
from pathlib import Path

import jax

ROOT = Path(__file__).resolve().parents[2]
# `make sanitize` builds the same objects there.
BUILD = ROOT / "build/address"


def _output(*command):
    return subprocess.check_output(command, text=True).strip()


def main():
    options = "-DSANITIZE=address,undefined", f"-DJAXLIB_INCLUDE={jax.ffi.include_dir()}"
    _output("cmake", "-S", ROOT / "tests/kernels", "-B", BUILD, *options)
    _output(
        "cmake", "--build", BUILD, "--target", "cuda_on_host", "--parallel", str(os.cpu_count())
    )
    # AddressSanitizer must be first in the process, and must find C++'s throw when it starts.
    compiler = os.environ.get("CXX", "c++")
    runtimes = [_output(compiler, f"-print-file-name={n}") for n in ("libasan.so", "libstdc++.so")]
    os.environ |= {
        "JAX_CANN_CUDA_ON_HOST": str(BUILD / "libcuda_on_host.so"),
        "LD_PRELOAD": " ".join(runtimes),
        # Python and XLA are not ours to check. Their stacks would slow every allocation.
        "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0:malloc_context_size=0",
    }
    # Captured output would be lost with the process, and with it a sanitizer's report.
    command = ["-m", "pytest", "--cuda=host", "--capture=sys", *sys.argv[1:]]
    os.execv(sys.executable, [sys.executable, *command])


if __name__ == "__main__":
    main()
