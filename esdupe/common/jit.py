"""The decorators that compile kernels with numba, and the disk cache of the compiled code.

This is the only module that uses private numba APIs or imports llvmlite. They may change in any minor
release, so pyproject.toml gives numba an upper bound. Run tests/common/test_jit.py before raising it.
"""

import inspect
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

# For numba this is a cast to a signed 64-bit integer; for mypy the result is a plain int.
to_int64 = cast(Callable[[Any], int], np.int64)

_IMPORT_ROOT = Path(__file__).parents[__name__.count(".")]  # the directory that contains the package
# Matches `import esdupe.a` and `from esdupe.a import b, c`, also when lazy or inside a function.
_IMPORT_STATEMENT = re.compile(r"(?:from|import) (esdupe[\w.]*)(?: import (\([^)]*\)|.*))?")

# Arguments of the llvm.prefetch intrinsic.
_PREFETCH_FOR_READ = 0
_PREFETCH_MAX_LOCALITY = 3
_PREFETCH_DATA_CACHE = 1


def compile_kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` on its first call, cache the result on disk, and run it without the GIL."""
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    # Compile in every process if no cache directory is writable or the sources are unreadable.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def compile_unmanaged_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel without reference counting. Neither it nor its callees may allocate an array.

    With numba 0.68, the private `_nrt` option cuts the CPU time of `clean_texts` by 20%.
    """
    return compile_kernel(function, _nrt=False)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` into each kernel that calls it, so that passing arrays costs nothing."""
    return cast(Function, numba.njit(function, forceinline=True, error_model="numpy"))


@intrinsic
def prefetch(_typing_context, array, index):  # type: ignore[no-untyped-def]
    """Start loading `array[index]` into the CPU cache."""

    def generate_code(context, builder, signature, arguments):  # type: ignore[no-untyped-def]
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        hints = (_PREFETCH_FOR_READ, _PREFETCH_MAX_LOCALITY, _PREFETCH_DATA_CACHE)
        builder.call(function, [address, *map(int32, hints)])

    return numba.void(array, index), generate_code


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, with faster loading and with invalidation by imported modules."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba checks only the kernel's own file, but also compiles in functions and constants of other
        # modules. The checksum extends the version of the cache index, because numba compares that before
        # it unpickles the signatures, which may name classes that no longer exist.
        checksum = _compute_source_checksum(Path(inspect.getfile(function)))
        self._cache_file._version = (self._cache_file._version, checksum)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a compiled kernel without `context.refresh()`, which imports numba's whole compiler.

        With numba 0.68, this cuts the CPU time from process start to the first hash from 0.72 s to 0.48 s.
        """
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _compute_source_checksum(module_path: Path) -> int:
    return zlib.crc32(b"".join(map(_read_source, sorted(_find_dependencies(module_path)))))


def _find_dependencies(module_path: Path) -> set[Path]:
    """Return `module_path` and every file of the package that it imports, directly or transitively."""
    dependencies, pending = {module_path}, [module_path]
    while pending:
        new_paths = _find_imported_files(pending.pop()) - dependencies
        dependencies |= new_paths
        pending += new_paths
    return dependencies


@cache
def _find_imported_files(module_path: Path) -> frozenset[Path]:
    """Scan the source with a regular expression: parsing it would slow every start-up."""
    paths = []
    for module, names in _IMPORT_STATEMENT.findall(_read_source(module_path).decode()):
        base = _IMPORT_ROOT.joinpath(*module.split("."))
        submodules = [base / name for name in re.findall(r"\w+", names)] if base.is_dir() else []
        for stem in (base, *submodules):
            paths.append(stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py"))
    return frozenset(filter(Path.is_file, paths))


@cache
def _read_source(module_path: Path) -> bytes:
    return module_path.read_bytes()
