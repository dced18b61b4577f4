"""The C names and types of what a program declares."""

from __future__ import annotations

from dataclasses import dataclass

from vyre_core.emit.dialect import Dialect
from vyre_core.emit.writer import identifier
from vyre_core.ir.declarations import BufferDecl
from vyre_core.ir.program import Program
from vyre_core.ir.types import DataType


@dataclass(frozen=True)
class Buffer:
    """A buffer in C: an array of unsigned words, so that bits pass untouched."""

    declared: BufferDecl
    array: str
    length: str
    qualifier: str
    is_written: bool
    space: str

    def pointer(self, target: object) -> str:
        """The type of a pointer to a `target` in this buffer's kind of memory."""
        return f"{self.space} {target}*".lstrip()

    @property
    def word(self) -> DataType:
        """The type of the array's elements."""
        return self.declared.dtype.unsigned


class Frame:
    """Everything that a lane's code refers to, and the parameters that bring it there."""

    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.program = program
        self.dialect = dialect
        self.buffers: dict[str, Buffer] = {}
        for place, declared in enumerate(program.buffers):
            name, is_written = declared.name, declared.name in program.written
            qualifier = "" if is_written or not declared.is_bound else "const "
            # Compilers reorder accesses of different widths unless they are volatile.
            if declared.is_bound and name not in program._assumed.unaliased:
                qualifier += "volatile "
            length = f"n{place}" if declared.is_bound else f"{declared.count}u"
            array = identifier(f"b{place}", name)
            space = dialect.global_pointer if declared.is_bound else dialect.workgroup_pointer
            self.buffers[name] = Buffer(declared, array, length, qualifier, is_written, space)
        self.scalars = {
            scalar.name: identifier(f"s{place}", scalar.name)
            for place, scalar in enumerate(program.scalars)
        }

    def of_kind(self, kind: str) -> list[Buffer]:
        """The workgroup or the local buffers, widest elements first so that none is padded."""
        chosen = [buffer for buffer in self.buffers.values() if buffer.declared.kind == kind]
        return sorted(chosen, key=lambda buffer: -buffer.word.itemsize)

    def step_parameters(self, offsets: bool = False) -> dict[str, str]:
        """The C types, by name, of what a step supplies: its buffers, then its scalars."""
        parameters = {}
        for declared in self.program.bound_buffers:
            buffer = self.buffers[declared.name]
            # On a written buffer, restrict would let loads move across a barrier.
            restrict = f" {self.dialect.restrict}" if buffer.qualifier == "const " else ""
            parameters[buffer.array] = buffer.pointer(f"{buffer.qualifier}{buffer.word}") + restrict
            if offsets:
                parameters[f"offset_{buffer.array}"] = "u64"
            parameters[buffer.length] = "u32"
        for scalar in self.program.scalars:
            parameters[self.scalars[scalar.name]] = str(scalar.dtype.unsigned)
        return parameters

    def lane_parameters(self) -> dict[str, str]:
        """The C types, by name, of a lane function's parameters."""
        shared = {buffer.array: buffer.pointer(buffer.word) for buffer in self.of_kind("workgroup")}
        return (
            self.step_parameters() | shared | dict(self.dialect.context) | {"at": "const vy_place"}
        )


def parameter_list(parameters: dict[str, str]) -> str:
    """Parameters as a function declares them."""
    return ", ".join(f"{ctype} {name}" for name, ctype in parameters.items())
