"""The forms in which `dataflow check` prints a report."""
