"""Make graphs of source files, which are read and never run."""
