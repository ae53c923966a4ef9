"""The numba decorators for kernels, with their compiler pipeline and on-disk cache."""

import ast
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import compiler, compiler_machinery, ir, typed_passes, types
from numba.core.types.containers import BaseTuple

from go_engine.storage import get_cache_directory

_PACKAGE_DIRECTORY = Path(__file__).parent


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class UnsignedIndexPass(compiler_machinery.FunctionPass):
    """Makes every array index unsigned, which removes the wraparound check for negative indices.

    Rollouts are about 25% faster without that check. With bounds checking on, as in the tests, a negative index
    raises IndexError.
    """

    _name = "unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        """Rewrite the signatures of indexing calls. Lowering then casts each index to the type in its signature."""
        for call, signature in list(state.calltypes.items()):
            is_indexing = isinstance(call, ir.SetItem) or (isinstance(call, ir.Expr) and call.op == "getitem")
            if is_indexing and isinstance(signature.args[0], types.Array):
                array_type, index_type, *value_types = signature.args
                del state.calltypes[call]  # This mapping raises an error if a key is overwritten.
                state.calltypes[call] = signature.replace(args=(array_type, _make_unsigned(index_type), *value_types))
        return True


class KernelCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(UnsignedIndexPass, typed_passes.NopythonRewrites)
        passes.finalize()
        return [passes]


def _make_unsigned(index_type: Any) -> Any:
    if isinstance(index_type, BaseTuple):
        return BaseTuple.from_types([_make_unsigned(element_type) for element_type in index_type])
    return types.uintp if isinstance(index_type, types.Integer) else index_type


def find_dependencies(source_path: Path) -> set[Path]:
    """Return `source_path` and the sources in this package that it imports, directly or indirectly."""
    dependencies, pending = set(), {source_path}
    while pending:
        dependencies.add(path := pending.pop())
        pending |= _find_imported_sources(path) - dependencies
    return dependencies


@cache
def _find_imported_sources(source_path: Path) -> set[Path]:
    if source_path.parent != _PACKAGE_DIRECTORY:  # It may reach any kernel through modules of other packages.
        return set(_PACKAGE_DIRECTORY.glob("*.py"))
    modules = {
        name
        for node in ast.parse(source_path.read_bytes()).body
        if isinstance(node, ast.ImportFrom)
        for name in [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    }
    return {path for path in _PACKAGE_DIRECTORY.glob("*.py") if f"{__package__}.{path.stem}" in modules}


@cache
def _get_kernel_cache_directory(source_path: Path) -> Path | None:
    """Return a cache directory named by the hash of the module's dependencies, or None if none is writable.

    numba checks only a function's own source file, so it would keep stale callers of an edited kernel.
    """
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(find_dependencies(source_path)):
        digest.update(path.read_bytes())
    return get_cache_directory("kernels", digest.hexdigest()[:16])


def kernel[F: Callable[..., Any]](function: F, inline: bool = False) -> F:
    """Decorate `function` so that it is compiled on first use, is cached on disk and runs without the GIL."""
    cache_directory = _get_kernel_cache_directory(Path(function.__code__.co_filename))
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_directory)
    try:
        decorator = numba.njit(
            cache=cache_directory is not None,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            forceinline=inline,
            _nrt=not inline,  # Inlined kernels borrow their arrays, because reference counting is atomic and slow.
            pipeline_class=KernelCompiler,
        )
        return cast(F, decorator(function))
    finally:
        numba.config.CACHE_DIR = previous_directory


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Decorate a kernel that is inlined into its callers and must not allocate.

    Inlining increases the compile time, so use it only on hot paths.
    """
    return kernel(function, inline=True)
