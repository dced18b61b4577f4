"""Program to program, a pass a file. `passes.py` lists them in order."""
