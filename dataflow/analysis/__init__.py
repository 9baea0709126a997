"""Bound the loops of a graph."""
