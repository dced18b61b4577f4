"""`map_blocks`: steps that were made for a whole array, run on each of its blocks."""
