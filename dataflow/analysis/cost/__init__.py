"""How many passes and calls there can be. A bound is an expression until it is printed."""
