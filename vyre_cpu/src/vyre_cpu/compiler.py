"""LLVM's assembly language to machine code, which is cached on disk and linked into the process."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from vyre_core.plugin import DiskCache

# A child must not be forked while another thread is inside LLVM, and holds its lock.
_in_llvm = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_in_llvm.acquire, after_in_parent=_in_llvm.release, after_in_child=_in_llvm.release
    )

_libraries = count()


class Processor(NamedTuple):
    """What code is compiled for, in LLVM's terms."""

    triple: str
    name: str
    features: str = ""

    @property
    def code_model(self) -> str:
        """In "small" code, constants lie near, and a loop need not load their addresses.

        That takes JITLink, which keeps an object together in memory.
        """
        is_tested = self.triple.startswith("x86_64") and "linux" in self.triple
        return "small" if is_tested else "jitdefault"

    @property
    def vector_bytes(self) -> int:
        """The size of the vectors that LLVM is likely to choose."""
        features = self.features.split(",")
        return 32 if "+avx" in features else 16


@cache
def host() -> Processor:
    """The processor that this process runs on."""
    with _in_llvm:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        # With AVX-512, some loops that load under a condition give wrong values, or crash.
        wide = ("avx512", "avx10", "evex512")
        features.update({name: False for name in features if name.startswith(wide)})
        return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())


def machine_for(processor: Processor) -> Any:
    """LLVM's target machine. It fuses a product and a sum only if the code asks for that."""
    target = llvm.Target.from_triple(processor.triple)
    model = processor.code_model
    reloc = "pic" if model == "small" else "default"
    return target.create_target_machine(
        processor.name, processor.features, 2, reloc, model, jit=True
    )


@contextmanager
def optimised(source: str, machine: Any) -> Iterator[Any]:
    """LLVM's module for some code, vectorised for the machine."""
    # Left to the garbage collector, the context might be freed before its module.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        with llvm.create_pass_builder(machine, options) as builder:
            manager = builder.getModulePassManager()
            manager.run(module, builder)
            # A manager holds 100 KB, and its `close` finds the empty method of another base class.
            llvm.NewPassManager._dispose(manager)
            manager.detach()
        yield module


@cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(
        machine_for(host()), use_jit_link=host().code_model == "small"
    )


class Compiler:
    """Compiles for the host."""

    def __init__(self) -> None:
        self._cache = DiskCache("cpu")
        with _in_llvm:
            self._machine = machine_for(host())
        self._key = [llvmlite.__version__, str(llvm.llvm_version_info), *host(), host().code_model]

    def library(
        self, source: str, exports: Sequence[str], imports: Mapping[str, int] | None = None
    ) -> Any:
        """An object that maps each export to its address. The code lives as long as it does."""
        with _in_llvm:
            code = self._cache.fetch([*self._key, source], lambda: self._machine_code(source))
            # The process has `memset`, and `fma` for a processor without that instruction.
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in exports:
                builder.export_symbol(name)
            for name, address in (imports or {}).items():
                builder.import_symbol(name, address)
            return builder.link(_linker(), f"vyre{next(_libraries)}")

    def _machine_code(self, source: str) -> bytes:
        with optimised(source, self._machine) as module:
            return bytes(self._machine.emit_object(module))
