"""Vyre's reference backend: an oracle written in NumPy, opened as "reference".

`driver` takes a launch and `grid` cuts it into chunks of workgroups. `kernel` runs the body
over all lanes of a chunk at once, on a `machine` that holds their variables and memory.
`checker` has the machines that also look for races and for indices outside a buffer.
"""
