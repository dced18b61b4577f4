"""Runs the cases in worker processes, and reports on them. `vyre conform` and pytest share it."""
