"""Run a generated program against models that never give in, and hold what the checker said against the runs."""

import ast
import contextlib
import inspect
import itertools
import math
import random
import sys
import types
from dataclasses import dataclass

PROOFS = ("bounded", "conditional", "timed")
# A program whose cap holds makes at most 127 passes: a recursion of two calls that is seven deep.
FUSE = 150
FAIL = None  # As an answer: the call raises.


def at_random(seed):
    rng = random.Random(seed)
    return iter(lambda: rng.choice(["go on", "again", "again", "skip", FAIL]), "done")


MODELS = {
    "goes on": lambda: itertools.repeat("go on"),
    "asks again": lambda: itertools.repeat("again"),
    "skips": lambda: itertools.repeat("skip"),
    "alternates": lambda: itertools.cycle(["go on", "again"]),
    "asks again late": lambda: itertools.cycle(["go on", "go on", "again"]),
    "raises": lambda: itertools.repeat(FAIL),
    "is random": lambda: at_random(0),
}


class Blown(BaseException):
    pass


class ModelError(OSError):
    pass


class Bus:
    def subscribe(self, listener):
        self.listener = listener

    def publish(self):
        self.listener()


@dataclass
class Run:
    """What one model made of the loop at one line."""

    model: str
    passes: int = 0
    is_endless: bool = False
    is_covered: bool = False  # The checker gave a proof, and its conditions were true.
    bound: int | None = None
    error: str = ""  # Why the proof's bound or conditions could not be evaluated.


def instrumented(program):
    """Compile the modules, with a call of `_start` before the loop and of `_tick` at the top of its body."""

    class Probes(ast.NodeTransformer):
        def visit(self, node):
            self.generic_visit(node)
            if not isinstance(node, ast.While | ast.For | ast.FunctionDef) or node.lineno not in program.lines:
                return node
            start, tick = ast.parse(f"_start({node.lineno})\n_tick({node.lineno})").body
            is_function = isinstance(node, ast.FunctionDef)
            node.body[:0] = [start, tick] if is_function else [tick]
            return node if is_function else [start, node]

    trees = {name: ast.parse(text) for name, text in program.modules.items()}
    Probes().visit(trees["app"])
    return {name: compile(tree, f"{name}.py", "exec") for name, tree in trees.items()}


def conditions(loop):
    """Return the conditions of a proof: the entries that open its `assumes` and are Python expressions."""
    found = []
    for text in loop.assumes if loop.verdict == "conditional" else ():
        try:
            found.append(compile(text.strip("`"), "<condition>", "eval"))
        except SyntaxError:
            break
    return found


def evaluate(loop, run, frame, modules):
    """Put on the run what a proof promises, given the names as they are in the frame."""
    # A nested function's frame has only the outer variables that it mentions itself.
    outer = frame.f_back.f_locals if frame.f_code.co_flags & inspect.CO_NESTED else {}
    names = {"math": math, **modules, **frame.f_globals, **outer, **frame.f_locals}
    try:
        run.is_covered = all(eval(condition, names) for condition in conditions(loop))
        if run.is_covered and loop.bound is not None:
            run.bound = max(0, math.ceil(eval(str(loop.bound), names)))
    except Exception as error:
        run.error = repr(error)


def run_once(code, model, loops):
    """Return a `Run` for each of the loop's lines that was reached."""
    answers, runs = MODELS[model](), {}
    modules = {name: types.ModuleType(name) for name in ("outside", *code)}

    def invoke(prompt):
        if (answer := next(answers)) is FAIL:
            raise ModelError
        return answer

    def start(line):
        if line not in runs:
            runs[line] = Run(model)
            if line in loops and loops[line].verdict in PROOFS:
                evaluate(loops[line], runs[line], sys._getframe(1), modules)

    def tick(line):
        runs[line].passes += 1
        if runs[line].passes >= FUSE:
            for run in runs.values():
                run.is_endless = True
            raise Blown

    vars(modules["outside"]).update(llm=types.SimpleNamespace(invoke=invoke), Bus=Bus)
    vars(modules["app"]).update(_start=start, _tick=tick)
    with standing_in(modules), contextlib.suppress(Blown, ModelError):
        for name, compiled in code.items():
            exec(compiled, vars(modules[name]))
        modules["app"].main()
    return runs


@contextlib.contextmanager
def standing_in(modules):
    hidden = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(hidden)


def run_program(program, loops):
    """Return the (line, run) of each model. `loops` has the checker's entries, by line."""
    code = instrumented(program)
    return [pair for model in MODELS for pair in run_once(code, model, loops).items()]


def false_claim(loops, runs):
    """Return what the checker said that the runs refute, if anything."""
    is_endless = any(run.is_endless for _, run in runs)
    for line, run in runs:
        if (loop := loops.get(line)) is None:
            continue
        said = f"line {line} is {loop.verdict}, with the bound {loop.bound}, assuming {list(loop.assumes)}"
        if run.error:
            return f"{said}, but evaluating that gives {run.error}"
        if run.is_covered and run.is_endless:
            return f"{said}, but a model that {run.model} keeps it going"
        if run.bound is not None and run.passes > run.bound:
            return f"{said}, but a model that {run.model} makes {run.passes} passes"
        if loop.verdict == "infinite" and not is_endless:
            return f"{said}, but it ends for every model"
    return None
