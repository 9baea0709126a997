"""Formulas over numbers and booleans, and the solver that decides them."""
