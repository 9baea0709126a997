"""Check files and folders as a linter does.

A scan has two passes. The first parses every file for its outline (`first_pass`). The second proves the loops of
those files that may hold any, each with all the outlines at hand (`scanner`). On a large tree both are shared
among processes (`workers`). Either pass skips a file whose result from an earlier scan still holds (`cache`).
"""
