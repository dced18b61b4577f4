"""The same kernels in other libraries. Each library has a `bind`, which makes launches."""
