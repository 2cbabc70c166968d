"""Puts every contender on the same footing with malloc.

A large result costs several times as much on fresh pages as on reused ones. Which of them glibc
hands out depends on the thread that asks and on what the process freed before, and XLA runs its own
loops on another thread than a custom call. Left alone, malloc therefore decides some rows.
"""

import ctypes
import platform

MODES = ("reuse", "system")
# mallopt's parameters, from <malloc.h>.
_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def can_reuse() -> bool:
    return platform.libc_ver()[0] == "glibc"


def reuse_freed_memory() -> None:
    """For the rest of the process. A thread that has already allocated keeps its own heap."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_ARENA_MAX, 1)
    mallopt(_MMAP_MAX, 0)
    mallopt(_TRIM_THRESHOLD, -1)
