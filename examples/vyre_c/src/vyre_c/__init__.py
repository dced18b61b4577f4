"""A small, real Vyre backend to copy. Open it with `vyre_core.open_backend("c")`."""
