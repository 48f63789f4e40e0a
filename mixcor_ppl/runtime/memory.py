"""Limits on the address space that allocators reserve, which counts against ``ulimit -v``."""

import ctypes
import os
import sys

_M_ARENA_MAX = -8  # the mallopt parameter, from glibc's malloc.h


def limit_address_space() -> None:
    """Stop Arrow from reserving 1 GiB and, under a limit, glibc 64 MiB per thread."""
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    if sys.platform == "linux":
        import resource

        libc = ctypes.CDLL(None)
        is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        if is_limited and hasattr(libc, "mallopt"):
            libc.mallopt(_M_ARENA_MAX, 2)
