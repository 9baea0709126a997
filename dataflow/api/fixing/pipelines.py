"""Give a loop pipeline `max_loop=`, with an `on_max_loop=` that raises."""

import ast
from collections.abc import Collection

from dataflow.api.fixing.caps import raising
from dataflow.api.fixing.edits import Edit, Patch, Point, Unfixable, insertion
from dataflow.api.fixing.layout import Layout

_LOOPS = ("WhileLoopPipeline", "whilelooppipeline")


def pipeline_cap(layout: Layout, start: Point, most: int, taken: Collection[str]) -> Patch:
    calls = [node for node in layout.nodes_at(start.line) if isinstance(node, ast.Call) and layout.start(node) == start]
    # In `WhileLoopPipeline(...)(x)`, the inner call is the one that builds it.
    if not calls or not _is_our_loop(layout.imported((call := calls[-1]).func)):
        raise Unfixable("of graphs, only a call of dataflow's own `WhileLoopPipeline` can be given a cap")
    given = {keyword.arg: keyword.value for keyword in call.keywords}
    if None in given:
        raise Unfixable("`**` may give the pipeline a `max_loop` already")
    edits, added, name = [], [], ""
    if (cap := given.get("max_loop")) is None:
        added.append(f"max_loop={most}")
    elif isinstance(cap, ast.Constant):
        edits.append(Edit(layout.start(cap), layout.end(cap), str(most)))
    else:
        raise Unfixable(f"its cap is `{ast.unparse(cap)}`: give that a default")
    if "on_max_loop" not in given:
        name, definition = _define_handler(layout, call, most, taken)
        added.append(f"on_max_loop={name}")
        edits.append(definition)
    if added:
        edits.append(with_keywords(layout, call, added))
    return Patch(f"give it `max_loop={most}`" + ", and raise `RuntimeError` there" * bool(name), edits, name)


def _define_handler(layout: Layout, call: ast.Call, most: int, taken: Collection[str]) -> tuple[str, Edit]:
    scope = layout.scope(call)
    # Before the outermost statement, the definition is outside any one-line block and any `elif`.
    statement = next(child for parent, child in layout.around(call) if parent is scope)
    if isinstance(scope, ast.ClassDef) or statement not in scope.body or not layout.starts_its_line(statement):
        raise Unfixable("there is no place beside it to define an `on_max_loop`")
    name = layout.fresh_name(scope, ["give_up"], taken)
    gap = [""] * (2 if isinstance(scope, ast.Module) else 1)
    body = layout.unit + raising(layout, scope, "RuntimeError", f"{most} {'pass' if most == 1 else 'passes'}")
    return name, layout.above(statement, [f"def {name}(x):", body, *gap])


def with_keywords(layout: Layout, call: ast.Call, keywords: list[str]) -> Edit:
    """Add keyword arguments, each on a line of its own if the closing bracket has one after a comma."""
    line, column = layout.end(call)
    closing = Point(line, column - 1)
    *_, last = layout.tokens_between(layout.start(call), closing)
    if last.string == "," and last.end[0] < line:
        arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        indent = layout.indent(max(argument.lineno for argument in arguments))
        return insertion(Point(line, 0), "".join(f"{indent}{keyword},\n" for keyword in keywords))
    return insertion(Point(*last.end), {"(": "", ",": " "}.get(last.string, ", ") + ", ".join(keywords))


def _is_our_loop(names: set[str]) -> bool:
    """AgentScope's classes are read as ours are, and take no `max_loop`."""
    return bool(names) and all(name.startswith("dataflow.") and name.rpartition(".")[2] in _LOOPS for name in names)
