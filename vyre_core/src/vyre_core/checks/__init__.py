"""Turns a plan's checks, prints and repeats that must settle into entries in the log."""
