"""The parts of gpu.py: rows of work, the peers that run them, and the results."""
