"""Read Python without running it: files, names, control flow, and the source of live callables."""
