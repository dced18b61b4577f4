"""Spells a lowered program in C, CUDA C++ or a relative, as a plugin's `Dialect` directs."""
