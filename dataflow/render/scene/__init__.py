"""What a diagram shows, in no particular format. `model` is the data, and `builder` makes it from a graph."""
