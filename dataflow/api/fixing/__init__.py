"""Edit source files so that their runaway loops are proved. Start at `fixer`.

`counters`, `caps` and `pipelines` propose patches, from syntax alone. `overlays` checks each as a part of its project,
and only a proof lets one through. `documents` turns a patch into a file's bytes, and leaves the rest as they were.
"""
