"""Many diagrams at once: a folder of files with an `index`, or one `map_page` of a project's `model`."""
