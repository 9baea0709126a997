"""Where things go in an image.

Graphviz places the nodes and frames. It has no notion of a back-edge, which it winds between the
nodes of a loop, so the long edges and their labels are then routed here, and Graphviz paints the result.
"""
