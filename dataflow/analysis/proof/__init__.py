"""Decide one loop from its transition system: a measure that falls, a condition, a clock, or a witness."""
