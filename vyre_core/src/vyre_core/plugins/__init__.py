"""Finding plugins, and choosing a backend among them."""
