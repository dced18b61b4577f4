"""Parallel algorithms, written once in the kernel language so that every backend runs them."""
