"""How the host's allocator behaves."""

from __future__ import annotations

import numpy as np


def warm_allocator() -> None:
    """Have the allocator keep one chunk's temporaries for the next.

    glibc gives freed memory back to the system beyond twice the largest block that it has seen
    freed, up to 32 MiB. Until it has seen a large one, every chunk pays for fresh pages.
    """
    np.empty(30 << 20, np.uint8)
