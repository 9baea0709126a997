"""The graph that every front end makes and every back end reads, and the means to build one."""

from dataflow.graph.model import Edge, Graph, Kind, Loop, Node, On, Position

__all__ = ["Edge", "Graph", "Kind", "Loop", "Node", "On", "Position"]
