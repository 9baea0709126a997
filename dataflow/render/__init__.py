"""Draw a graph: DOT, Mermaid, images, an interactive page, and the map of a project.

Start at `diagram`. It takes graphs with their `overlays`, the verdicts and run counts, through these in turn:

- `simplify` reduces a graph to what its author wrote, or to what fits a screen.
- `scene` says what to show, in no particular format, so that all formats speak one visual language.
- `formats` writes a scene as DOT or Mermaid.
- `layout` places it, for an image.
- `viewer` puts the image in an interactive page.

`project` puts many diagrams in a folder or a map. `limits` has the sizes past which any of this gives way.
"""
