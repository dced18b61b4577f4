"""Jobs: calls that are saved with their programs and data, to be run again anywhere."""
