"""Reduce a graph to a smaller one that reads better: a module each for `functions`, `flows` and `pipelines`.

A function is only read, so it is folded freely, by `blocks` and their `summaries`. The other two can run, so they lose
nodes by `contraction`, which keeps a run's counts right.
"""
