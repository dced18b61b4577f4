"""The backend `cpu`. Open it with `vyre_core.open_backend("cpu")`."""
