"""A module for each command, which defines a function of the same name. Start at `run` or `check`."""
