"""Move tokens along a graph. Start at `traversal`.

An `execution` calls the user's code, which sees the run through `context` and `watch`. `constructs` handles steps,
forks and asks, and `statements` the nodes of flows. `calls` leads into another graph, `recovery` on from an error, and
`keyboard` stops a run on Ctrl-C.
"""
