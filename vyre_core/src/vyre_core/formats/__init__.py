"""What users store: program JSON and job files, of every version."""
