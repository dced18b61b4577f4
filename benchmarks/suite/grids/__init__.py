"""The main benchmark's programs on two and three axes, in Vyre, in CUDA C and in JAX."""
