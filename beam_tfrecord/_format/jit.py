"""How kernels run: as machine code from Numba, or on a small input as the Python that they are.

A kernel sees only arrays and integers, allocates nothing, releases the GIL, checks every length
against its buffer and returns a status. A Python function beside it allocates, validates and
raises.

Loading Numba takes about half a second, and compiling can take several. So nothing here imports
it until a kernel is first compiled, and a caller that knows how much work there is says so:

    find_header(data)                    # Always compiled.
    find_header.sized(len(data))(data)   # Interpreted, while that is the quicker way.

A kernel that is called the second way must give the same results both ways. Python's integers do
not wrap at 64 bits, so it must compute with NumPy's wherever it relies on that. A sum or a product
that wraps must also be unsigned: the compiler assumes that a signed one never overflows.
"""

import functools
import hashlib
import sys
import threading
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Generic, ParamSpec, TypeVar

import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., object])

MOST_INTERPRETED_STEPS = 1 << 17  # In one call. A step is a turn of a loop: a byte, or a frame.
MOST_INTERPRETED_SECONDS = 0.25  # In all calls of one kernel. By then, compiling would pay.

# Without reference counting, passing an array from one kernel to another is free.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_PACKAGE = Path(__file__).parent.parent

_lock = threading.RLock()
_unregistered: list[tuple[Callable[..., object], bool]] = []  # Each with whether to inline it.


def inline(function: _Function) -> _Function:
    """Marks a function that kernels call, to be compiled into each of its callers."""
    _unregistered.append((function, True))
    return function


def subroutine(function: _Function) -> _Function:
    """Marks a function that kernels call seldom, to be kept out of their hot loops."""
    _unregistered.append((function, False))
    return function


class Kernel(Generic[_Arguments, _Result]):
    """A function that Python calls, and that other kernels may not."""

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        self._function = function
        self._compiled: Callable[_Arguments, _Result] | None = None
        self._interpreted_seconds = 0.0

    def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return (self._compiled or self._compile())(*args, **kwargs)

    def sized(self, steps: int) -> Callable[_Arguments, _Result]:
        """Returns the form of the kernel that will soonest be done with about this many steps."""
        if self._compiled:
            return self._compiled
        # Once Numba is loaded, one more kernel usually comes from its cache at little cost.
        allowance = MOST_INTERPRETED_SECONDS / (10 if "numba" in sys.modules else 1)
        has_time = self._interpreted_seconds < allowance
        return self._interpret if has_time and steps <= MOST_INTERPRETED_STEPS else self._compile()

    def for_types_of(
        self, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> Callable[_Arguments, _Result]:
        """Returns the machine code, which trusts its arguments' types and so saves 0.2 µs."""
        import numba

        return self._compile().compile(tuple(map(numba.typeof, args)))  # type: ignore[attr-defined]

    def _interpret(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        start = time.thread_time()
        with np.errstate(over="ignore"):
            result = self._function(*args, **kwargs)
        self._interpreted_seconds += time.thread_time() - start
        return result

    def _compile(self) -> Callable[_Arguments, _Result]:
        with _lock:  # Python can leave Numba half loaded if two threads import it together.
            self._compiled = self._compiled or _compiled(self._function)
        return self._compiled


def kernel(function: Callable[_Arguments, _Result]) -> Kernel[_Arguments, _Result]:
    return Kernel(function)


def _compiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    import numba
    from numba.extending import register_jitable

    from beam_tfrecord._format import intrinsics  # noqa: F401 - importing it registers them.

    while _unregistered:
        callee, is_inlined = _unregistered.pop()
        register_jitable(forceinline=is_inlined, **_OPTIONS)(callee)

    # Numba's cache looks only at the kernel's own file, and would miss a change to a function or a
    # constant from another. It files code under the function's name, so the name tells the rest.
    renamed = types.FunctionType(function.__code__, function.__globals__)
    layer = function.__module__.partition(".")[2].partition(".")[0]
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    renamed.__qualname__ = f"{function.__name__}_{_digest('_format')}{_digest(layer)}{checked}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(renamed)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**_OPTIONS)(renamed)


@functools.cache
def _digest(layer: str) -> str:
    """Sums up the sources of a package. Kernels draw only on their own and on `_format`."""
    sources = b"".join(path.read_bytes() for path in sorted((_PACKAGE / layer).rglob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
