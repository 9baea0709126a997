"""Draw a graph: DOT, Mermaid, images and an interactive page.

`scenery` turns a graph and the notes on it into a `Scene`, which says what to show and not how.
Each format is written from that scene, so all of them speak one visual language.

- In: `notes`. Out: a `diagram`, or an `album` of them.
- The scene: `scenery`, `captions` and `legend`; for a plain function, `folding` first.
- The formats: `dot`, `mermaid`, `page` with its `excerpts`, and for images `layout`. `theme` has their colours.
"""
