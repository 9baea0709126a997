"""The interactive page of one diagram: pan, zoom, the source of each node, and the steps of a run."""
