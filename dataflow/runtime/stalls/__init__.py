"""Notice that a loop repeats itself. Start at `detection`, which compares the `digests` of keys."""
