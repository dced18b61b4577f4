"""Whether results have the bits that they should."""

from __future__ import annotations

from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from vyre_core.errors import InvalidInput


def agrees(results: list[NDArray[Any]], wanted: list[NDArray[Any]], judge: str) -> bool:
    """Compare bit patterns, which tell -0 from +0 as floats do not, and print the verdict."""
    total = sum(result.size for result in results)
    if not total:
        raise InvalidInput(
            "The job reads nothing, so there is nothing to compare.",
            "capture it with read=[...] or read_all=True.",
        )
    differs = [_bits(ours) != _bits(theirs) for ours, theirs in zip(results, wanted, strict=True)]
    wrong = sum(map(np.count_nonzero, differs))
    if not wrong:
        click.echo(f"OK: all {total:,} values match {judge} bit for bit.")
        return True
    number = next(number for number, mask in enumerate(differs) if mask.any())
    index = np.unravel_index(np.argmax(differs[number]), differs[number].shape)
    click.echo(f"FAILED: {wrong:,} of {total:,} values differ from {judge}.")
    click.echo(f"The first is element {list(map(int, index))} of result {number}:")
    for label, array in (("got     ", results[number]), ("expected", wanted[number])):
        click.echo(f"  {label} 0x{_bits(array)[index]:0{2 * array.itemsize}x} ({array[index]!s})")
    return False


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    if array.itemsize > 8:
        parts = _bits(np.stack([array.real, array.imag])).astype(object)
        return np.asarray(parts[0] | parts[1] << 64)
    return array.view(f"u{array.itemsize}")
