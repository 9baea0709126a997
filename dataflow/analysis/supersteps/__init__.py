"""LangGraph's semantics, for the symbolic executor.

Several nodes may run in one superstep, but a run that never ends has an endless chain of nodes, each of which
triggers the next (König's lemma). So a walk follows one chain, taking any edge at a fork, and at each node
merges in the updates of those that may run beside it.
"""
