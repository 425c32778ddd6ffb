import ast
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError
from numba.extending import is_jitted

import esdupe
from esdupe.common import jit

PACKAGE_DIRECTORY = Path(esdupe.__file__).parent
KERNEL_SOURCE = """
from esdupe.common.jit import compile_kernel
from esdupe.moved import (
    helpers,
)


@compile_kernel
def compute_value(arguments):
    return helpers.add_offset(arguments.value)
"""
HELPER_SOURCE = """
from esdupe.common.jit import compile_inline
from esdupe.constants import OFFSET


@compile_inline
def add_offset(value):
    return value + OFFSET
"""
CONSTANTS_SOURCE = """
from collections import namedtuple

OFFSET = {offset}
Arguments = {class_name} = namedtuple("{class_name}", "value")
"""
PROGRAM = """
import sys
from esdupe.constants import Arguments
from esdupe.kernels import compute_value

print(compute_value(Arguments(1)), len(compute_value.stats.cache_hits), "numba.np.linalg" in sys.modules)
"""


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


def parse_imported_names(path):
    """Return the dotted name of everything that `path` imports, independently of the scan in `jit`."""
    package = get_module_name(path.parent)
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names |= {module, *(f"{module}.{alias.name}" for alias in node.names)}
    return names


PATHS_BY_MODULE = {get_module_name(path): path for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))}
IMPORTS_BY_MODULE = {module: parse_imported_names(path) for module, path in PATHS_BY_MODULE.items()}
KERNEL_MODULES = [module for module, names in IMPORTS_BY_MODULE.items() if names & {jit.__name__, "numba"}]


@pytest.fixture
def package_directory(tmp_path):
    """A package with a copy of `jit`, and a kernel that uses a constant two imports away."""
    directory = tmp_path / "esdupe"
    for subpackage in (directory, directory / "common", directory / "moved"):
        subpackage.mkdir()
        (subpackage / "__init__.py").touch()
    shutil.copy(jit.__file__, directory / "common")
    (directory / "kernels.py").write_text(KERNEL_SOURCE)
    (directory / "moved" / "helpers.py").write_text(HELPER_SOURCE)
    write_constants(directory, offset=10)
    return directory


def write_constants(package_directory, offset, class_name="Original"):
    source = CONSTANTS_SOURCE.format(offset=offset, class_name=class_name)
    (package_directory / "constants.py").write_text(source)


def run_kernel(package_directory):
    """Return the kernel's result in a new process, its cache hit count, and whether the compiler loaded."""
    root = package_directory.parent
    environment = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": str(root / "cache")}
    command = [sys.executable, "-B", "-c", PROGRAM]
    result, hit_count, has_compiler = subprocess.check_output(command, cwd=root, env=environment).split()
    return int(result), int(hit_count), has_compiler == b"True"


def test_kernel_modules_are_discovered():
    assert "esdupe.text.hash_kernels" in KERNEL_MODULES


@pytest.mark.parametrize("module", KERNEL_MODULES)
def test_checksum_covers_kernel_module_and_its_imports(module):
    dependencies = jit._find_dependencies(PATHS_BY_MODULE[module])
    assert PATHS_BY_MODULE[module] in dependencies
    for path in dependencies:
        imported_modules = IMPORTS_BY_MODULE[get_module_name(path)] & PATHS_BY_MODULE.keys()
        assert {PATHS_BY_MODULE[name] for name in imported_modules} <= dependencies, path


@pytest.mark.parametrize("module", KERNEL_MODULES)
def test_kernels_are_inlined_or_use_the_checksum_cache(module):
    for name, value in vars(importlib.import_module(module)).items():
        if is_jitted(value) and not value.targetoptions.get("forceinline"):
            assert isinstance(value._cache, jit._KernelCache), name


def test_cached_kernel_loads_without_compiler_after_unrelated_change(package_directory):
    assert run_kernel(package_directory) == (11, 0, True)
    (package_directory / "unrelated.py").write_text("VALUE = 1")
    assert run_kernel(package_directory) == (11, 1, False)


def test_change_in_transitive_import_invalidates_cache(package_directory):
    assert run_kernel(package_directory) == (11, 0, True)
    # The stale cache index names the old class, so it can no longer be unpickled.
    write_constants(package_directory, offset=20, class_name="Renamed")
    assert run_kernel(package_directory) == (21, 0, True)


def test_only_jit_imports_numba_internals():
    for module, names in IMPORTS_BY_MODULE.items():
        if module != jit.__name__:
            assert not [name for name in names if name.startswith(("numba.core", "llvmlite"))], module


def test_unmanaged_kernel_cannot_allocate():
    @jit.compile_unmanaged_kernel
    def allocate_array():
        return np.zeros(1)

    with pytest.raises(NumbaError, match="Only accept returning of array passed"):
        allocate_array()


def test_prefetch_emits_llvm_intrinsic():
    @numba.njit
    def read_item(array, index):
        jit.prefetch(array, index)
        return array[index]

    assert read_item(np.arange(4), 2) == 2
    assert "llvm.prefetch" in read_item.inspect_llvm(read_item.signatures[0])
