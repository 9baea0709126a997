"""The graph that every front end makes and every back end reads, and the means to build one.

- What a graph is: `model`, and what holds of every one: `invariants`.
- What its nodes do: `actions` in a pipeline, `statements` in a flow, `channels` in a state graph. `gaps` is what a
  reader could not resolve, and `callees` tells the callables that have a graph from those that have none.
- How one is made: `builder` adds nodes and works out the counters. Above it, `lowering` (with `wiring` and `fragments`)
  takes the nested `shapes` of a pipeline, and `networks` takes dangling nodes and edges. `cycles` finds their loops.
"""

from dataflow.graph.model import Edge, Graph, Kind, Loop, Node, On, Position

__all__ = ["Edge", "Graph", "Kind", "Loop", "Node", "On", "Position"]
