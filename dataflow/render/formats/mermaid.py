"""Write a scene as a Mermaid flowchart, in the syntax that GitHub shows."""

import re
from collections.abc import Iterator

from dataflow.render.formats import theme
from dataflow.render.scene.model import Arrow, Box, Frame, Lines, Role, Scene

_BRACKETS: dict[Role, tuple[str, str]] = {
    "start": ("([", "])"),
    "end": ("([", "])"),
    "operator": ("(", ")"),
    "code": ("(", ")"),
    "auxiliary": ("(", ")"),
    "guard": ("{{", "}}"),
    "break": ("{{", "}}"),
    "switch": ("[[", "]]"),
    "fork": ("[/", "\\]"),
    "join": ("[\\", "/]"),
    "ask": ("[/", "/]"),
}
_DASHES = {"unknown": ",stroke-dasharray:5 4", "group": ",stroke-dasharray:5 4", "step": ",stroke-dasharray:2 3"}
# A label passes through Mermaid's lexer, Markdown and HTML. These would mean something to one of them.
_SPECIAL = re.compile(
    r"""["#$%&*;<>@\\`{|}~]
    | :(?!=?\ )                 # an icon, a link or a style
    | (?<![^\W_])_ | _(?![^\W_])  # emphasis
    | (?<=\])[(\[:] | (?<=www)\.  # a link
    | ^[-+=\ ] | (?<=\d)[.)](?=\ |$)  # a list or a rule
    | (?<=direction)\s
    | [\ufb02\u00b6]            # what Mermaid itself marks entities with
    """,
    re.VERBOSE,
)


def write_mermaid(scene: Scene, direction: str) -> str:
    lines = [f"flowchart {direction}", *_nodes(scene)]
    if scene.has_ceiling:  # A title would have to go in front matter, which not every viewer reads.
        lines += [f"  heading[{_label(scene.title)}]", "  style heading fill:none,stroke:none"]
    lines += [f"  {arrow.source} {_link(arrow)} {arrow.target}" for arrow in scene.arrows]
    return "\n".join([*lines, *_styles(scene), ""])


def _label(lines: Lines, separator: str = "<br>") -> str:
    text = separator.join(_SPECIAL.sub(lambda found: f"#{ord(found[0])};", line) for line in lines)
    return f'"{text or "#32;"}"'


def _nodes(scene: Scene) -> Iterator[str]:
    inside: dict[str | None, list[str]] = {frame: [] for frame in (None, *scene.frames)}
    for box in scene.boxes.values():
        inside[box.frame].append(box.id)
    for frame in scene.frames.values():
        inside[frame.parent].append(frame.id)
    stack = [iter(inside[None])]
    while stack:
        name = next(stack[-1], None)
        indent = "  " * len(stack)
        if name is None:
            stack.pop()
            if stack:
                yield f"{indent[2:]}end"
        elif name in scene.frames:
            yield f"{indent}subgraph {name} [{_label(_heading(scene.frames[name]), ' · ')}]"
            stack.append(iter(inside[name]))
        else:
            opening, closing = _BRACKETS[scene.boxes[name].role]
            yield f"{indent}{name}{opening}{_label(scene.boxes[name].lines)}{closing}"


def _heading(frame: Frame) -> Lines:
    """Mermaid leaves room for one short line, so a rule that only repeats the verdict gives way to its sign."""
    if frame.lines[-2:] == ("unbounded", "⚠ unbounded-loop"):
        return (*frame.lines[:-2], "⚠ unbounded")
    return frame.lines


def _link(arrow: Arrow) -> str:
    line = "-.->" if arrow.repeats is not None or arrow.raises else "==>" if arrow.flagged else "-->"
    return f"{line}|{_label(arrow.lines)}|" if arrow.lines else line


def _styles(scene: Scene) -> Iterator[str]:
    """Boxes bring their own fill and ink. Frames and arrows take the page's, so they suit either theme."""
    classes: dict[str, list[str]] = {}
    for box in scene.boxes.values():
        classes.setdefault(_box_style(box), []).append(box.id)
    for index, (style, names) in enumerate(classes.items()):
        yield f"  classDef look{index} {style}"
        yield f"  class {','.join(names)} look{index}"
    for frame in scene.frames.values():
        stroke = theme.TONES[frame.tone].stroke
        dashes = _DASHES.get(frame.tone, "")
        width = 3 if frame.tone == "danger" else 1.5
        yield f"  style {frame.id} fill:{stroke}14,stroke:{stroke},stroke-width:{width}px{dashes}"
    links: dict[str, list[str]] = {}
    for index, arrow in enumerate(scene.arrows):
        if arrow.flagged or arrow.unreached or arrow.repeats is not None:
            width = 4 if arrow.flagged else 1 if arrow.unreached else 2
            dashes = ",stroke-dasharray:7 4" if arrow.repeats is not None else ""
            style = f"stroke:{theme.arrow_colour(arrow, scene)},stroke-width:{width}px{dashes}"
            links.setdefault(style, []).append(str(index))
    for style, indexes in links.items():
        yield f"  linkStyle {','.join(indexes)} {style}"


def _box_style(box: Box) -> str:
    stroke, fill = theme.box_paint(box)
    style = f"fill:{fill},stroke:{stroke},color:{theme.FAINT if box.unreached else theme.INK}"
    if box.unreached:
        style += ",stroke-dasharray:4 3"
    return f"{style},stroke-width:3px" if box.flagged or box.stopped else style
