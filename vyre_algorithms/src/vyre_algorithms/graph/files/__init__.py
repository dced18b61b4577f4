"""Reads graph files. `read` chooses between the parsers of the formats."""
