"""Turns a program into C, CUDA C++ or a relative, as a plugin's `Dialect` directs."""
