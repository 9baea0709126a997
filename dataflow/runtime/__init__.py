"""Traverse a graph."""
