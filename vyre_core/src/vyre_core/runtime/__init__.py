"""Running: the backend, its memory, binding steps to plans, caches, and launching a kernel."""
