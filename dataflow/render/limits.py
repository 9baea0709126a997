"""The sizes past which a picture is simplified or refused, each with its reason."""

# Proving takes far longer than drawing, so a larger graph gets verdicts only on request.
CHECKED_LOOPS = 30
CHECKED_NODES = 2000

# Routing takes time with the square of the size. Past this, Graphviz's own routes stand.
ROUTED_EDGES = 150
# Graphviz adds a hidden node wherever an edge passes a row of boxes, and takes time with the square of their number.
# Past this many, an edge that passes more than LONG_EDGE rows ends in a connector, which names its target.
ROWS_PASSED = 1000
LONG_EDGE = 8
# No edge is longer than this. Graphviz 2.43 crashes on one that passes about 500 rows.
LONGEST_EDGE = 200
# Past these, even with connectors, a layout takes minutes.
MOST_ROWS_PASSED = 5000
IMAGE_NODES = 5000
# A last resort, for a graph that is within the limits above and still hard.
GRAPHVIZ_SECONDS = 60

# Each takes about a tenth of a second and 20 KB. Those of findings, agent loops and entry points come first.
MAP_PICTURES = 500

# Cairo paints no longer side than this. Graphviz would shrink the picture to fit, however small its text became.
PNG_SIDE = 32_767
PNG_PIXELS = 100_000_000  # 400 MB while it is painted.
# Dots an inch: sharp on a dense screen if that fits, and else the size of the SVG.
PNG_RESOLUTIONS = (144, 96)
