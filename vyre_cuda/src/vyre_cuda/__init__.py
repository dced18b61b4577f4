"""Vyre's backend for NVIDIA GPUs. Open it with `vyre_core.open_backend("cuda")`."""
