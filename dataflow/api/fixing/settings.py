"""Give a library's loop the setting that caps it."""

import ast
import re
from collections.abc import Collection

from dataflow.analysis.frameworks.schema import fix_for
from dataflow.analysis.report import Remedy
from dataflow.api.fixing.edits import Edit, Patch, Point, Unfixable, insertion
from dataflow.api.fixing.layout import Layout
from dataflow.api.fixing.pipelines import with_keywords

# In a row's fix, what has to be imported is given in full.
_IMPORTED = re.compile(r"(?<==)([\w.]+)\.(\w+)(?=\()")


def setting_patches(layout: Layout, remedy: Remedy, most: int, made: Collection[Edit]) -> list[Patch]:
    """Return the ways to try. `made` are the edits of other fixes, which may have imported a name already."""
    if not remedy.template:
        raise Unfixable("no argument of this call caps its loop")
    text = fix_for(remedy.template, most)
    call = _at(layout, remedy.call)
    if text.startswith("."):
        return [_chained(layout, call, text)]
    keyword = text.partition("=")[0]
    given = {one.arg: one.value for one in call.keywords} if isinstance(call, ast.Call) else {}
    switch = _at(layout, remedy.switch) if remedy.switch else None
    found = []
    # A constant that stands elsewhere may have other readers, unless it is itself a keyword's value.
    if switch is not None and isinstance(parent := layout.parent(switch), ast.keyword) and _is_plain(parent, text):
        edit = Edit(layout.start(switch), layout.end(switch), str(most))
        found.append(Patch(f"give it `{parent.arg}={most}`", [edit]))
    if keyword in given and (given[keyword] is not switch or found):
        if found:
            return found
        raise Unfixable(f"its `{keyword}` is `{ast.unparse(given[keyword])}`: give that a cap")
    if None in given:
        if found:
            return found
        raise Unfixable(f"`**` may give it a `{keyword}` already")
    text, imports = _with_names(layout, call, text)
    if keyword in given:
        edit = Edit(layout.start(given[keyword]), layout.end(given[keyword]), text.partition("=")[2])
    elif isinstance(call, ast.Call):
        edit = with_keywords(layout, call, [text])
    else:
        edit = insertion(layout.end(call), f"({text})")  # It is a bare decorator.
    return [*found, Patch(f"give it `{text}`", [edit, *(one for one in imports if one not in made)])]


def _at(layout: Layout, span: tuple[int, int, int, int]) -> ast.expr:
    for node in layout.nodes_at(span[0]):
        if isinstance(node, ast.expr) and (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset) == span:
            return node
    raise Unfixable("the file changed while it was being checked")


def _is_plain(keyword: ast.keyword, text: str) -> bool:
    """Whether a keyword takes the number itself."""
    return re.search(rf"\b{keyword.arg}=\d", text) is not None


def _chained(layout: Layout, call: ast.expr, text: str) -> Patch:
    if not isinstance(call, ast.Call):
        raise Unfixable("it is no call")
    return Patch(f"add `{text}`", [insertion(layout.end(call), text)])


def _with_names(layout: Layout, call: ast.expr, text: str) -> tuple[str, list[Edit]]:
    """Spell a dotted name as the file's imports allow, or else import it."""
    if (match := _IMPORTED.search(text)) is None:
        return text, []
    module, name = match.groups()
    package, tree = module.partition(".")[0], layout.tree
    for spelling in (name, match[0]):
        names = layout.imported(ast.parse(spelling, mode="eval").body)
        if names and all(one.startswith(f"{package}.") for one in names) and _is_imported(tree, spelling, module):
            return text.replace(match[0], spelling), []
    if any(getattr(node, "id", None) == name or getattr(node, "name", None) == name for node in ast.walk(tree)):
        raise Unfixable(f"the file has another `{name}`")
    # Beside the library's own import, it runs under the same conditions.
    scopes = [tree, *(parent for parent, _ in layout.around(call))]
    imports = [node for node in ast.walk(tree) if _imports(node, package) and layout.scope(node) in scopes]
    beside = next((one for one in imports if isinstance(one, ast.stmt) and layout.starts_its_line(one)), None)
    if beside is None or beside.lineno >= call.lineno:
        raise Unfixable(f"it needs `{name}`, and the file does not import {package}")
    line = f"{layout.indent(beside.lineno)}from {module} import {name}\n"
    return text.replace(match[0], name), [insertion(Point(layout.end(beside).line + 1, 0), line)]


def _imports(node: ast.AST, package: str) -> bool:
    if isinstance(node, ast.ImportFrom):
        return not node.level and (node.module or "").partition(".")[0] == package
    return isinstance(node, ast.Import) and any(one.name.partition(".")[0] == package for one in node.names)


def _is_imported(tree: ast.Module, spelling: str, module: str) -> bool:
    """Whether the top of the file binds a name, or imports the very module of a dotted one."""
    wanted = module if "." in spelling else spelling
    statements = (one for one in tree.body if isinstance(one, ast.Import | ast.ImportFrom))
    return any((alias.asname or alias.name) in (wanted, "*") for one in statements for alias in one.names)
