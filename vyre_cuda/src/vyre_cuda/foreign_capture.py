"""Notices when PyTorch or CuPy is capturing a graph in this thread.

A capture records only the work on that library's stream. Vyre's would run at once, and be missing
from every replay. CUDA can only be asked about a given stream, so the libraries are asked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from cupy.cuda import get_current_stream

from vyre_core import Unsupported

_torch_is_capturing: Callable[[], bool] | None = None


def refuse_foreign_capture() -> None:
    """Raise `Unsupported` inside `torch.cuda.graph`, or after CuPy's `begin_capture`."""
    global _torch_is_capturing
    # PyTorch is not imported for this, and one that has not started CUDA cannot be asked.
    if _torch_is_capturing is None and "torch" in sys.modules:
        cuda: Any = getattr(sys.modules["torch"], "cuda", None)  # Its import may be under way.
        if cuda is not None and cuda.is_initialized():
            _torch_is_capturing = cuda.is_current_stream_capturing
    try:
        # CuPy comes first: while a blocking stream is captured, asking about the default one fails.
        if (stream := get_current_stream()).ptr and stream.is_capturing():
            library = "CuPy"
        elif _torch_is_capturing is not None and _torch_is_capturing():
            library = "PyTorch"
        else:
            return
    except RuntimeError:
        return  # The GPU has faulted, or the capture has failed. The next call of each says so.
    raise Unsupported(
        f"{library} is capturing a CUDA graph, which would not record Vyre's work.",
        "call Vyre before or after the capture. backend.prepare makes a graph of Vyre's steps.",
    )
