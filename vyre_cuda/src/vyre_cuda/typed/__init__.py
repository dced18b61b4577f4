"""Typed launches of hand-written CUDA, on the backend's own memory, compiler and launch code."""
