"""How to install the libraries that this backend needs."""

# Vyre is on no package index, so a stranger could own the name vyre-cuda there.
INSTALL_FIX = (
    'in a clone of Vyre, run `python -m pip install ".[cuda13]"` for CUDA 13, or '
    '`python -m pip install ".[cuda]"` for CUDA 12.'
)


def switch_fix(major: int) -> str:
    """The way to the extra for CUDA 12 or 13 from the other. Their CuPys overwrite each other."""
    extra, other = ("cuda", 13) if major == 12 else ("cuda13", 12)
    return (
        f"use the extra {extra}: run `python -m pip uninstall cupy-cuda{other}x`, and then "
        f'`python -m pip install ".[{extra}]"` in a clone of Vyre.'
    )
