"""Python's syntax and pipelines' graphs, lowered to the ir. Nothing after this knows a statement or a node."""
