"""Prove that a loop ends, from its relation: by a measure that falls, by a clock, or under a condition."""
