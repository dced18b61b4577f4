"""Hand-written code as an image to load. Source is checked against its signature, with no GPU."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuda.pathfinder import find_nvidia_header_directory

from vyre_core import CompileFailed, InvalidInput, InvalidProgram
from vyre_cuda.compiler import Compiler
from vyre_cuda.typed.signature import KernelSignature, Parameter, mismatch

# The compiler reports a kernel's parameters itself, as the template arguments of a symbol. Each
# is a code: 1000 for a pointer, 2000 for one to const, 100 times the place in _KINDS, and the size.
_KINDS = "?uif"
_PROBE = """
#line 1 "vyre's check of the signature"
template <class T> struct vyre_code { static constexpr int value = 0; };
#define VYRE_CODE(T, kind) \\
  template <> struct vyre_code<T> { static constexpr int value = 100 * (kind) + sizeof(T); };
#define VYRE_CODES(T) VYRE_CODE(unsigned T, 1) VYRE_CODE(signed T, 2)
VYRE_CODES(char) VYRE_CODES(short) VYRE_CODES(int) VYRE_CODES(long) VYRE_CODES(long long)
VYRE_CODE(char, char(-1) < 0 ? 2 : 1) VYRE_CODE(float, 3) VYRE_CODE(double, 3) VYRE_CODE(bool, 0)
template <class T> struct vyre_code<volatile T> : vyre_code<T> {};
template <class T> struct vyre_code<T*> {
  static constexpr int value = 1000 + vyre_code<T>::value % 1000; };
template <class T> struct vyre_code<const T*> {
  static constexpr int value = 2000 + vyre_code<T>::value % 1000; };
template <class T> struct vyre_code<T**> { static constexpr int value = 1008; };
template <class T> struct vyre_code<T* const*> { static constexpr int value = 2008; };
template <int... codes> __device__ char vyre_codes;
template <class... T> __device__ constexpr char* vyre_parameters(void (*)(T...)) {
  return &vyre_codes<vyre_code<T>::value...>; }
"""


class Image(NamedTuple):
    """A cubin or PTX, and the kernel's symbol in it."""

    code: bytes
    symbol: str


def build_image(
    source: str | os.PathLike[str],
    signature: KernelSignature,
    compiler: Compiler,
    options: Sequence[str] = (),
) -> Image:
    """Compile CUDA C++ text or a .cu file, or read a .ptx or .cubin file."""
    if isinstance(source, str) and not re.fullmatch(r".*\.(cu|ptx|cubin)", source, re.IGNORECASE):
        return _compiled(source, f"{signature.name}.cu", signature, compiler, options)
    path = Path(source)
    try:
        match path.suffix.lower():
            case ".cu":
                text = path.read_text("utf-8-sig")
                return _compiled(
                    text, str(path), signature, compiler, [*options, f"-I{path.parent}"]
                )
            case ".ptx":
                return Image(path.read_text("utf-8-sig").encode() + b"\0", signature.name)
            case ".cubin":
                return Image(_whole_cubin(path.read_bytes()), signature.name)
        raise ValueError("it is not a .cu, .ptx or .cubin file")
    except (OSError, ValueError) as error:
        raise InvalidInput(
            f"The kernel's file {str(path)!r} cannot be read: {error}.",
            "give CUDA C++ as text, or the path of a UTF-8 .cu or .ptx file, or of a .cubin.",
        ) from None


def _whole_cubin(code: bytes) -> bytes:
    """The driver is given no length, and would read past the end of a file that is cut short."""
    if len(code) >= 64 and code.startswith(b"\x7fELF"):
        segments, sections = struct.unpack_from("<QQ", code, 32)
        segment_size, segment_count, section_size, section_count = struct.unpack_from(
            "<4H", code, 54
        )
        ends = segments + segment_size * segment_count, sections + section_size * section_count
        if max(ends) <= len(code):
            return code
    raise ValueError("it is not a whole cubin")


def _compiled(
    text: str, file: str, signature: KernelSignature, compiler: Compiler, options: Sequence[str]
) -> Image:
    if "#" in text:
        # CUDA 13 keeps CUB and libcu++, which cooperative groups need too, in a folder apart.
        folders = map(find_nvidia_header_directory, ("cudart", "cccl"))
        options = [*options, *(f"-I{folder}" for folder in folders if folder)]
    names = [signature.name, f"vyre_parameters({signature.name})"]
    try:
        code, (symbol, probe) = compiler.compile(text + _PROBE, file, options, names)
    except CompileFailed as error:
        # NVRTC gives this name to the place where it looks the kernel up.
        if set(re.findall(r"(?m)^(\S.*?)\(\d+\): (?:\w+ )?error", error.message)) == {
            "__nv_name_map"
        }:
            raise InvalidProgram(
                f"The source has no one __global__ function named {signature.name!r}.",
                'name the Python function after it, or give cuda_export(source, name="f<float>").',
            ) from None
        raise CompileFailed(error.message, "mend the lines that the log names.") from None
    codes = [int(code) for code in re.findall(r"Li(\d+)E", probe)]
    if len(codes) != len(signature.parameters):
        raise mismatch(
            signature, f"it has {len(codes)} parameters, not {len(signature.parameters)}"
        )
    for parameter, found in zip(signature.parameters, codes, strict=True):
        if not _matches(parameter, found):
            raise mismatch(signature, f"{parameter.name!r} is {_described(found)} there")
    return Image(code, symbol)


def _matches(parameter: Parameter, code: int) -> bool:
    pointer, element = divmod(code, 1000)
    wanted = 100 * _KINDS.index(parameter.dtype.value[0]) + parameter.dtype.itemsize
    if not parameter.is_buffer:
        return code == wanted
    # A pointer to void or to a struct, such as float4, says nothing of the elements.
    return pointer == (1 if parameter.is_writable else 2) and element in (wanted, 0)


def _described(code: int) -> str:
    pointer, kind, size = code // 1000, code // 100 % 10, code % 100
    element = f"{_KINDS[kind]}{8 * size}" if kind else "a type that Vyre does not have"
    return ["", "a pointer to ", "a pointer to const "][pointer] + element
