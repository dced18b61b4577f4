"""Defaults that `vyre conform` and pytest share. Both import this at every start."""

# Each level also runs the cases of those before it.
LEVELS = ("quick", "full")
LEVEL = "quick"
SEED = 0
TIMEOUT_SECONDS = 60.0
JOB_FOLDER = "vyre-failures"
