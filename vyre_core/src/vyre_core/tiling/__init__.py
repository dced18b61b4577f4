"""Tiling in time: runs several rounds of a repeat of stencils in one launch. See docs/tiling.md."""
