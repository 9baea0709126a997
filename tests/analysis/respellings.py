"""Ways to write a module differently that change nothing about its loops.

Each takes a module's tree and the loops of interest in it, and changes the tree in place or returns the new text.
"""

import ast
import builtins
import io
import itertools
import re
import tokenize

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
LOOPS = (ast.While, ast.For, *FUNCTIONS)


def statement(text, **holes):
    """Parse a statement, and put an expression in place of each name in `holes`."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node):
            return holes.get(node.id, node)

    return Filler().visit(ast.parse(text).body[0])


def nodes(tree, kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


def own_nodes(scope):
    """Yield the nodes of a scope, without those inside the scopes that it defines."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, SCOPES):
            yield from own_nodes(child)


def insert_before(scope, anchor, new):
    for node in (scope, *own_nodes(scope)):
        for _, value in ast.iter_fields(node):
            if isinstance(value, list) and anchor in value:
                value.insert(value.index(anchor), new)
                return


def names_in_text(tree):
    """Return the words of every string, any of which `exec` or `globals()` may take for a name."""
    texts = [node.value for node in nodes(tree, ast.Constant) if isinstance(node.value, str)]
    return set(re.findall(r"\w+", " ".join(texts)))


def stored_names(found):
    return {node.id for node in found if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}


def declared_names(tree):
    """Return the names that are bound other than by an assignment or an import."""
    names = {node.arg for node in nodes(tree, ast.arg)}
    names |= {name for node in nodes(tree, ast.Global) for name in node.names}
    binders = (*FUNCTIONS, ast.ClassDef, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
    return names | {node.name for node in nodes(tree, binders)} | {node.rest for node in nodes(tree, ast.MatchMapping)}


def rename(tree, names):
    for node in nodes(tree, ast.Name):
        node.id = names.get(node.id, node.id)
    for node in nodes(tree, ast.Nonlocal):
        node.names = [names.get(name, name) for name in node.names]


def comments_and_spacing(tree, loops):
    additions = {"(": "  # n = 0 )\n", "[": " ", "=": "  ", ".": " ", "import": "  ", "as": "  ", "while": "  "}
    text = ast.unparse(tree) + "\n"
    lines, inside_strings = text.split("\n"), 0
    for token in reversed(list(tokenize.generate_tokens(io.StringIO(text).readline))):
        inside_strings += {"FSTRING_END": 1, "FSTRING_START": -1}.get(tokenize.tok_name[token.type], 0)
        is_end = token.type == tokenize.NEWLINE
        addition = "  # import state as s; s.n = 0\n" if is_end else additions.get(token.string)
        if addition and not inside_strings:
            row, column = token.start if is_end else token.end
            lines[row - 1] = lines[row - 1][:column] + addition + lines[row - 1][column:]
    return "\n".join(lines)


def imports_renamed(tree, loops):
    # `llm` stays: its spelling is all that says it is a model, and so why a `for` or a recursion is listed.
    kept = {"*", "llm"} | names_in_text(tree) | declared_names(tree) | stored_names(ast.walk(tree))
    aliases = nodes(tree, ast.alias)
    kept |= {alias.name.partition(".")[0] for alias in aliases if "." in alias.name}
    names = {}
    for alias in aliases:
        if (name := alias.asname or alias.name) not in kept and "." not in name:
            alias.asname = names.setdefault(name, f"renamed_{len(names)}")
    rename(tree, names)


def locals_renamed(tree, loops):
    kept = names_in_text(tree) | declared_names(tree) | set(vars(builtins))
    kept |= {alias.asname or alias.name for alias in nodes(tree, ast.alias)}
    for scope in (tree, *nodes(tree, ast.ClassDef)):
        kept |= stored_names(own_nodes(scope))
    rename(tree, {name: f"local_{n}" for n, name in enumerate(sorted(stored_names(ast.walk(tree)) - kept))})


def temporaries(tree, loops):
    numbers = itertools.count()
    for function in nodes(tree, FUNCTIONS):
        for node in list(own_nodes(function)):
            is_comparison = isinstance(node, ast.If) and isinstance(node.test, ast.Compare)
            if is_comparison or (isinstance(node, ast.Assign | ast.Return) and node.value):
                part, name = "test" if is_comparison else "value", f"temporary_{next(numbers)}"
                insert_before(function, node, statement(f"{name} = VALUE", VALUE=getattr(node, part)))
                setattr(node, part, ast.Name(name, ast.Load()))


def casts(tree, loops):
    assignments = [node for scope in nodes(tree, FUNCTIONS) for node in own_nodes(scope) if type(node) is ast.Assign]
    for node in assignments:
        node.value = statement("typing.cast(typing.Any, VALUE)", VALUE=node.value).value
    if assignments:
        tree.body.insert(0, statement("import typing"))


def in_functions(tree, loops):
    """Yield each loop of interest with the function that it is in. A recursion is in itself."""
    for function in nodes(tree, FUNCTIONS):
        inside = [node for node in own_nodes(function) if not isinstance(node, FUNCTIONS)]
        yield from ((function, loop) for loop in (function, *inside) if loop in loops)


def is_movable(node):
    """Say whether code means the same in another function."""
    is_private = re.search(r"\b(super|locals|vars|eval|exec|__\w*[a-z0-9])\b", ast.unparse(node))
    return not is_private and not nodes(node, (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom))


def guards_in_helpers(tree, loops):
    numbers = itertools.count()
    for function, loop in list(in_functions(tree, loops)):
        for node in (loop, *loop.body):
            is_guard = isinstance(node, ast.If) or (node is loop and isinstance(node, ast.While))
            if not is_guard or not nodes(node.test, ast.Compare) or not is_movable(node.test):
                continue
            name = f"guard_{next(numbers)}"
            # Arguments are read at once, which a call or a short circuit in the test could tell.
            is_closure = nodes(node.test, (ast.Call, ast.BoolOp, ast.IfExp, ast.comprehension))
            parameters = "" if is_closure else ", ".join(sorted({n.id for n in nodes(node.test, ast.Name)}))
            helper = statement(f"def {name}({parameters}):\n    return TEST", TEST=node.test)
            node.test = statement(f"{name}({parameters})").value
            if is_closure:
                insert_before(function, node if loop is function else loop, helper)
            else:
                tree.body.insert(0, helper)


def steps_in_helpers(tree, loops):
    numbers = itertools.count()
    for _, loop in list(in_functions(tree, loops)):
        for node in list(own_nodes(loop)):
            if not isinstance(node, ast.AugAssign) or not isinstance(node.value, ast.Constant) or not is_movable(node):
                continue
            name, step = f"advance_{next(numbers)}", ast.unparse(node)
            parameters = ", ".join(sorted({n.id for n in nodes(node.target, ast.Name)}))
            is_name = isinstance(node.target, ast.Name)
            ending = f"\n    return {parameters}" if is_name else ""
            tree.body.insert(0, statement(f"def {name}({parameters}):\n    {step}{ending}"))
            call = statement(f"{parameters} = {name}({parameters})" if is_name else f"{name}({parameters})")
            node.__class__, node.__dict__ = call.__class__, call.__dict__


RESPELLINGS = [
    comments_and_spacing,
    imports_renamed,
    locals_renamed,
    temporaries,
    casts,
    guards_in_helpers,
    steps_in_helpers,
]


def respelt(text, lines, respelling):
    """Return the new text and where the loops at `lines` now are, or None if there was nothing to respell."""
    tree = ast.parse(text)
    before = ast.unparse(tree)
    loops = [next(node for node in nodes(tree, LOOPS) if node.lineno == line) for line in lines]
    text = respelling(tree, loops) or ast.unparse(ast.fix_missing_locations(tree))
    if text == before:
        return None
    twins = dict(zip(nodes(tree, LOOPS), nodes(ast.parse(text), LOOPS), strict=True))
    return text + "\n", tuple(twins[loop].lineno for loop in loops)


def unrelated_module(text):
    """Return a module that sets all the names which this text uses, on objects of its own."""
    tree = ast.parse(text)
    words = {node.attr for node in nodes(tree, ast.Attribute)} | stored_names(ast.walk(tree))
    words = sorted(word for word in words | {"n"} if not word.startswith("__"))
    methods = sorted({node.name for node in nodes(tree, FUNCTIONS) if not node.name.startswith("__")})
    lines = [f"{word} = 0" for word in words]
    lines += ["class Stranger:", "    def wipe(self, name):", *(f"        self.{word} = 0" for word in words)]
    lines += ["        setattr(self, name, 0)", "        vars(self).clear()", "        globals()[name] = 0"]
    lines += [f"    def {method}(self):\n        self.wipe('n')" for method in methods]
    return "\n".join([*lines, "HOOKS = [Stranger().wipe]", ""])
