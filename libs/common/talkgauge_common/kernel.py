"""How every numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(signature: Any) -> Callable[[F], F]:
    """Compile, or load from numba's cache, on import. With one signature, no call can compile.

    Kernels only loop: callers allocate, which keeps compiling quick, and check bounds. A kernel
    calls only those in its own file, since the cache notices no change in another.
    """

    def compile_now(function: F) -> F:
        options: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
        try:
            return cast(F, numba.njit(signature, cache=True, **options)(function))
        except (RuntimeError, OSError):
            # There is nowhere to write the cache, as on a read-only file system.
            return cast(F, numba.njit(signature, **options)(function))

    return compile_now
