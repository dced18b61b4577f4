"""One answer to each question about a program: where it accesses memory, and what that costs."""
