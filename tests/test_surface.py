"""What docs/api.md promises. A line here may be added; one that is changed or removed breaks somebody's program."""

import inspect
import json
import re
import subprocess
import sys
from operator import attrgetter
from pathlib import Path
from typing import get_args, get_type_hints

import click
import pytest

import dataflow as df
import dataflow.pipelines.functional
import dataflow.pipelines.pipeline
from dataflow import errors
from dataflow.cli import main
from tests.projects import BOUNDED, DEFEATED, command, write

DOCS = Path(__file__).parent.parent / "docs"

RUN = "budget=, codec=, deps=, metadata=, observers=, run_id=, store="
STREAM = "answer=, answers=, budget=, codec=, deps=, metadata=, observers=, resume=, run_id=, store=, upgrade="
RESUME = "answer=, answers=, budget=, codec=, deps=, observers=, store=, upgrade="
BATCH = "awaits=, budget=, client=, codec=, deps=, metadata=, observers=, progress=, run_id=, share=, store=, workers="
FUNCTION_FORMS = {
    "sequentialpipeline": "operators, x=None",
    "ifelsepipeline": "condition_func, if_body_operators, else_body_operators=placeholder, x=None",
    "switchpipeline": "condition_func, case_operators, default_operators=placeholder, x=None",
    "forlooppipeline": "loop_body_operators, max_loop, break_func=never_break, x=None, *, on_max_loop=None, stall=None",
    "whilelooppipeline": "loop_body_operators, condition_func=never_run, x=None, *, max_loop=None, on_max_loop=None, "
    "stall=None",
    "placeholder": "x=None",
}
CLASSIC = {
    "PipelineBase": "*, name=None",
    "SequentialPipeline": "operators, *, name=None",
    "IfElsePipeline": "condition_func, if_body_operators, else_body_operators=placeholder, *, name=None",
    "SwitchPipeline": "condition_func, case_operators, default_operators=placeholder, *, name=None",
    "ForLoopPipeline": "loop_body_operators, max_loop, break_func=never_break, *, on_max_loop=None, "
    "stall=None, name=None",
    "WhileLoopPipeline": "loop_body_operators, condition_func=never_run, *, max_loop=None, on_max_loop=None, "
    "stall=None, name=None",
}
FURTHER = {
    "Topology": "name=None",
    "Step": "body, *, name=None, input=None, output=None, retries=0, retry_on=Exception, backoff=0, timeout=None",
    "ParallelPipeline": "branches, merge=None, *, max_workers=None, copy=deepcopy, name=None",
    "MapPipeline": "body, items, merge=None, *, max_workers=None, max_items=None, copy=deepcopy, name=None",
    "Ask": "question, apply=None, *, name=None",
    "Stall": "repeats=3, key=None, then=None",
}
SIGNATURES = {
    **FUNCTION_FORMS,
    **CLASSIC,
    **FURTHER,
    **dict.fromkeys(["run", "arun"], f"pipeline, x=None, *, {RUN}"),
    **dict.fromkeys(["stream", "astream"], f"pipeline, x=None, *, {STREAM}"),
    **dict.fromkeys(["resume", "aresume"], f"pipeline, run, *, {RESUME}"),
    **dict.fromkeys(["run_many", "stream_many"], f"pipeline, inputs, *, {BATCH}"),
    "list_runs": "store, *, status=None, metadata=None, limit=None",
    "cancel_run": "run_id, *, store",
    "watch_run": "run_id, *, store",
    "Upgrade": "renamed=<factory>, migrate=None",
    "fork_run": "pipeline, run_id, *, at, store, value=<Missing.VALUE: 'no value'>, new_id=None, codec=None, "
    "upgrade=None",
    "load_run": "pipeline, run_id, *, store, codec=None",
    "delete_run": "run_id, *, store",
    "context": "",
    "metered": "client, *, prices=None",
    "flow": "func",
    "ask": "question",
    "watch": "value, *, repeats=3",
    "resource": "factory, *args, **kwargs",
    "Args": "*args, **kwargs",
    "Flow.compile": "self",
    "check": "target, *, cache=True, max_calls=None",
    "draw": "target, *, run=None, direction='TB', legend=False, check=None, fold=True, name=None",
    "Budget": "steps=None, seconds=None, cost=None, tokens=None, per='call'",
    "Tracing": "provider=None, *, contents=False",
    "PipelineBase.__call__": "self, x=None",
    "PipelineBase.compile": "self",
    "Topology.add": "self, name, body",
    "Topology.edge": "self, a, b",
    "Topology.route": "self, a, func, targets, default=None",
    "Topology.limit": "self, a, max_loop, then=END, *, stall=None",
    "Graph.to_networkx": "self",
    "Context.emit": "self, value",
    "Context.spend": "self, amount=0, *, tokens=0",
    "Diagram.render": "self, format",
    "Diagram.save": "self, path",
    "Report.to_dict": "self",
}
RESULTS = {
    "Flow": "compile",
    "Graph": "name nodes edges loops start end to_networkx",
    "Node": "id kind label position loop",
    "Edge": "source target label back counters",
    "Loop": "name header parent position",
    "Position": "path line column",
    "Run": "id status value loops questions error cost tokens stop_reason edge_counts node_seconds stopped_at "
    "steps store value_at",
    "LoopResult": "iterations exit",
    "Visit": "node counters branch edge seconds",
    "RunInfo": "id name status created updated metadata",
    "Event": "kind node node_id loops branch value",
    "Context": "i loops branch run_id key deps emit spend",
    "Diagram": "dot mermaid svg html render save",
    "Report": "loops findings errors calls ceilings ok version to_dict",
    "LoopReport": "name path line cell origin role verdict bound reason assumes witness",
    "Finding": "rule severity path line cell column message help related",
    "Ceiling": "function path line cell calls reason",
    "Remark": "path line cell message",
    "FileError": "path message",
}
# The parts of dataflow share these, so they have no underscore. They are not promised.
INTERNAL = {
    "Graph": "position context outgoing enclosing",
    "Node": "action",
    "Edge": "on key repeats leaves exit",
    "Loop": "tests origin",
    "LoopReport": "cycle keyword limit remedy",
    "Ceiling": "by_default reaches",
    "Finding": "label",
}
ERRORS = {
    "DataflowError": "Exception",
    "PipelineTypeError": "DataflowError TypeError",
    "PipelineValueError": "DataflowError ValueError",
    "GraphError": "DataflowError ValueError",
    "RouteError": "DataflowError LookupError",
    "LoopNameError": "DataflowError KeyError",
    "RunError": "DataflowError RuntimeError",
    "AsyncError": "RunError TypeError",
    "StepTimeoutError": "DataflowError TimeoutError",
    "StalledError": "DataflowError RuntimeError",
    "ResumeError": "DataflowError ValueError",
    "StoreError": "DataflowError",
    "UnknownRunError": "StoreError LookupError",
    "RunExistsError": "StoreError ValueError",
    "RunBusyError": "StoreError",
    "StoreUnreachableError": "StoreError ConnectionError",
    "CodecError": "StoreError TypeError",
    "SourceError": "DataflowError",
    "SettingsError": "DataflowError ValueError",
    "DrawError": "DataflowError",
    "DrawValueError": "DrawError ValueError",
    "NoGraphvizError": "DrawError RuntimeError",
    "MissingExtraError": "DataflowError ImportError",
}
DRIVING = (
    "--max-steps= --max-seconds= --max-cost= --max-tokens= --budget-per=call|run --deps= --async --trace -q/--quiet"
)
COMMANDS = {
    "check": "[TARGETS]... --format=text|json|sarif|github --all --fail-on=note|warning|error|never --force-exclude "
    "-j/--jobs= --no-cache --max-calls= --fix --diff --cap= --baseline= --write-baseline=",
    "draw": "TARGET -o/--output= --format=dot|mmd|svg|png|pdf|html --name= --direction=TB|LR|BT|RL --legend "
    "--check/--no-check --no-fold --store= --run-id=",
    "explain": "[RULE] --all",
    "run": "TARGET --input= --args= --inputs= --store= --run-id= --metadata= --workers= --scheduler= "
    f"--share {DRIVING}",
    "resume": f"TARGET RUN_ID --store= --answer= --answers= --upgrade --renamed= --migrate= {DRIVING}",
    "runs": "[ACTION=list|show|delete|cancel|watch|verify|fork] [RUN_IDS]... --store= --format=text|json "
    "--status= --metadata= --limit= --at= --value= --new-id= --upgrade --renamed= --migrate=",
}
NAMES = {"START", "END", "TrackedList", *(name for name in SIGNATURES if "." not in name), *RESULTS, *ERRORS}


def public(names):
    return {name for name in names if not name.startswith("_")}


def signature(function):
    """Return the parameters without their types, and with `**options` spelled out."""
    words = []
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("args", "kwargs"):
            words.append(str(parameter.replace(annotation=parameter.empty)))
            continue
        if parameter.kind >= parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = get_args(get_type_hints(function)[name])
            words += [f"{key}=" for key in sorted(options.__optional_keys__)]
        elif parameter.default is parameter.empty:
            words.append(name)
        else:
            words.append(f"{name}={getattr(parameter.default, '__name__', repr(parameter.default))}")
    return ", ".join(words)


def usage(parameter):
    choices = "|".join(getattr(parameter.type, "choices", ()))
    if isinstance(parameter, click.Option):
        return "/".join(parameter.opts + parameter.secondary_opts) + ("" if parameter.is_flag else f"={choices}")
    word = parameter.name.upper() + (f"={choices}" if choices else "")
    return (word if parameter.required else f"[{word}]") + "..." * (parameter.nargs < 0)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (df, NAMES),
        (df.pipelines, {"START", "END", *CLASSIC, *FUNCTION_FORMS, *FURTHER}),
        (df.pipelines.functional, {"Operators", *FUNCTION_FORMS}),
        (df.pipelines.pipeline, {"placeholder", *CLASSIC}),
    ],
)
def test_names(module, names):
    assert sorted(module.__all__) == sorted(names)
    assert all(getattr(module, name) is getattr(df, name) for name in names - {"Operators"})


def test_nothing_else_is_offered():
    assert public(dir(df)) == NAMES
    with pytest.raises(AttributeError, match="'dataflow' has no attribute 'Checker'"):
        _ = df.Checker


def test_the_classes_of_checks_and_diagrams_load_on_first_use():
    script = """
import sys, dataflow
def loaded(): print(*(name in sys.modules for name in ("dataflow.analysis", "graphviz", "z3")))
loaded(); dataflow.Report; loaded(); dataflow.Diagram; loaded()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["False False False", "True False False", "True True False"]


@pytest.mark.parametrize(("name", "parameters"), SIGNATURES.items())
def test_signatures(name, parameters):
    assert signature(attrgetter(name)(df)) == parameters


@pytest.mark.parametrize(("name", "attributes"), RESULTS.items())
def test_attributes_of_results(name, attributes):
    kind = df.draw(str) if name == "Diagram" else getattr(df, name)
    found = public([*dir(kind), *getattr(kind, "__dataclass_fields__", ())]) - set(dir(tuple))
    assert found - set(INTERNAL.get(name, "").split()) == set(attributes.split())


@pytest.mark.parametrize(
    ("pipeline", "attributes"),
    [
        (df.SequentialPipeline([str]), "operators"),
        (df.IfElsePipeline(bool, str), "condition_func if_body_operator else_body_operator"),
        (df.SwitchPipeline(bool, {}), "condition_func case_operators default_operators"),
        (df.ForLoopPipeline(str, 1), "loop_body_operators max_loop break_func on_max_loop stall"),
        (df.WhileLoopPipeline(str), "loop_body_operators condition_func max_loop on_max_loop stall"),
        (df.Topology(), "add edge route limit"),
        (df.Step(str), "body input output retries retry_on backoff timeout"),
        (df.ParallelPipeline([str]), "branches merge max_workers copy"),
        (df.MapPipeline(str, list), "body items merge max_workers max_items copy"),
        (df.Ask(str), "question apply"),
    ],
)
def test_attributes_of_pipelines(pipeline, attributes):
    assert public(dir(pipeline)) == {"name", "participants", "compile", *attributes.split()}


def test_errors():
    classes = {name: kind for name, kind in vars(errors).items() if inspect.isclass(kind) and name.endswith("Error")}
    assert {name: " ".join(base.__name__ for base in kind.__bases__) for name, kind in classes.items()} == ERRORS


def test_commands_and_flags():
    assert {name: " ".join(map(usage, each.params)) for name, each in main.commands.items()} == COMMANDS
    assert command("--version").stdout == f"dataflow, version {df.__version__}\n"


def test_the_manual_lists_every_name_and_flag():
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    assert NAMES - set(re.findall(r"`(\w+)", page)) == set()
    for name, attributes in RESULTS.items():
        (row,) = re.findall(rf"^\| `{name}` \|.*\|(.*)\|$", page, re.MULTILINE)
        assert re.findall(r"`(\w+)", row) == attributes.split()
    page = (DOCS / "cli.md").read_text(encoding="utf-8")
    for name, flags in COMMANDS.items():
        (row,) = re.findall(rf"^\| `{name}` \|( `-.*)\|$", page, re.MULTILINE)
        assert re.findall(r"--[\w-]+", row) == re.findall(r"--[\w-]+", flags)


class Any:
    """Equal to every value of a type: wording, times and ids are not promised."""

    def __init__(self, kind):
        self.kind = kind

    def __eq__(self, other):
        return type(other) is self.kind


TEXT, SECONDS = Any(str), Any(float)


def test_the_json_of_a_report(project):
    pipeline = "import dataflow\nrefine = dataflow.ForLoopPipeline(writer, 5, name='refine')\ndef writer(x): return x\n"
    capped = BOUNDED.replace("client)", "client, cap=3)").replace("turn < 3", "cap is None or turn < cap")
    write({"a.py": pipeline, "b.py": DEFEATED, "c.py": capped, "d.py": "def ("})
    report = json.loads(command("check", "--format", "json").stdout)
    assert report == df.check(".").to_dict()

    for entry in report["loops"]:
        entry.pop("cycle", None)
    for entry in report["findings"]:
        entry.pop("label", None)
    remarks = [{"path": "b.py", "line": line, "cell": None, "message": TEXT} for line in (4, 5, 6, 3)]
    loop = {"cell": None, "role": TEXT, "reason": TEXT, "assumes": [], "witness": []}
    statement = dict(loop, name="run/while", line=3, origin="while")
    finding = {"cell": None, "line": 3, "column": 5, "message": TEXT, "help": TEXT}
    ceiling = {"function": "run", "line": 1, "cell": None, "reason": TEXT}
    assert report == {
        "version": 1,
        "loops": [
            dict(loop, name="refine", path="a.py", line=2, origin="pipeline", verdict="bounded", bound=5),
            dict(statement, path="b.py", verdict="unbounded", bound=None, witness=remarks),
            dict(statement, path="c.py", verdict="conditional", bound="cap", assumes=[TEXT]),
        ],
        "findings": [
            dict(finding, rule="defeated-cap", severity="error", path="b.py", related=remarks[:3]),
            dict(finding, rule="optional-cap", severity="note", path="c.py", related=[]),
        ],
        "errors": [{"path": "d.py", "message": TEXT}],
        "calls": {"writer": 5},
        "ceilings": [dict(ceiling, path="b.py", calls=None), dict(ceiling, path="c.py", calls="cap")],
    }


def test_the_json_of_batches_and_stored_runs(project):
    flow = """
import dataflow as df
def invert(x):
    df.context().spend(2)
    return 1 / x
flow = df.SequentialPipeline([invert, df.IfElsePipeline(lambda x: x < 0, df.Ask(str))], name="flow")
"""
    write({"surface_flow.py": flow, "in.jsonl": "1\n0\n-1\n"})
    lines = command(
        "run", "surface_flow.py:flow", "--inputs", "in.jsonl", "--store", "runs.db", "--workers", "1"
    ).stdout
    done, failed, paused = map(json.loads, lines.splitlines())
    assert done == {"line": 1, "id": TEXT, "status": "done", "value": 1.0, "cost": 2.0}
    assert failed == {"line": 2, "id": TEXT, "status": "failed", "error": TEXT, "cost": 2.0}
    assert paused == {"line": 3, "id": TEXT, "status": "paused", "questions": Any(dict), "cost": 2.0}

    info = {"id": done["id"], "name": "flow", "status": "done", "created": SECONDS, "updated": SECONDS}
    info["metadata"] = {}
    assert json.loads(command("runs", "--store", "runs.db", "--format", "json").stdout)[0] == info
    shown = json.loads(command("runs", "show", done["id"], "--store", "runs.db", "--format", "json").stdout)
    info |= {"tokens": 0, "stop_reason": None}
    assert shown == info | {"cost": 2.0, "error": None, "questions": {}, "stopped_at": [], "steps": Any(list)}
    step = {"node": TEXT, "label": "invert", "counters": {}, "branch": [], "edge": Any(int), "seconds": SECONDS}
    assert shown["steps"][1] == step | {"change": [TEXT]}
