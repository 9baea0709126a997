"""Agent loops that you can prove, see and resume.

The names in `__all__` are public, here and in `dataflow.pipelines`. Every other module is private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from dataflow.errors import (
    AsyncError,
    CodecError,
    DataflowError,
    DrawError,
    DrawValueError,
    GraphError,
    LoopNameError,
    MissingExtraError,
    NoGraphvizError,
    PipelineTypeError,
    PipelineValueError,
    ResumeError,
    RouteError,
    RunBusyError,
    RunError,
    RunExistsError,
    SettingsError,
    SourceError,
    StalledError,
    StepTimeoutError,
    StoreError,
    StoreUnreachableError,
    UnknownRunError,
)

if TYPE_CHECKING:
    from dataflow.analysis.report import Ceiling, FileError, Finding, LoopReport, Remark, Report
    from dataflow.api.batches import run_many, stream_many
    from dataflow.api.checking import check
    from dataflow.api.drawing import draw
    from dataflow.api.remote import cancel_run, watch_run
    from dataflow.api.running import aresume, arun, astream, resume, run, stream
    from dataflow.api.stored import delete_run, fork_run, list_runs, load_run
    from dataflow.flows.decorator import Flow, flow
    from dataflow.graph import Edge, Graph, Loop, Node, Position
    from dataflow.pipelines import (
        END,
        START,
        Ask,
        ForLoopPipeline,
        IfElsePipeline,
        MapPipeline,
        ParallelPipeline,
        PipelineBase,
        SequentialPipeline,
        Stall,
        Step,
        SwitchPipeline,
        Topology,
        WhileLoopPipeline,
        forlooppipeline,
        ifelsepipeline,
        placeholder,
        sequentialpipeline,
        switchpipeline,
        whilelooppipeline,
    )
    from dataflow.render.diagram import Diagram
    from dataflow.runtime import (
        Args,
        Budget,
        Context,
        Event,
        LoopResult,
        Run,
        Tracing,
        Upgrade,
        Visit,
        ask,
        context,
        metered,
        resource,
        watch,
    )
    from dataflow.store import RunInfo
    from dataflow.store.values.tracked import TrackedList
else:  # A type checker that saw this would accept any name.
    # The names that do not come from `pipelines`, by their module.
    _HOMES = {
        "analysis.report": "Ceiling FileError Finding LoopReport Remark Report",
        "api.batches": "run_many stream_many",
        "api.checking": "check",
        "api.drawing": "draw",
        "api.remote": "cancel_run watch_run",
        "api.running": "aresume arun astream resume run stream",
        "api.stored": "delete_run fork_run list_runs load_run",
        "flows.decorator": "Flow flow",
        "graph": "Edge Graph Loop Node Position",
        "render.diagram": "Diagram",
        "runtime": "Args Budget Context Event LoopResult Run Tracing Upgrade Visit ask context metered resource watch",
        "store": "RunInfo",
        "store.values.tracked": "TrackedList",
    }

    def __getattr__(name: str) -> object:
        """Load each name on first use, so that a check does not pay for the runtime, nor a run for the checker."""
        if name == "pipelines":
            return _import_module("dataflow.pipelines")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((home for home, names in _HOMES.items() if name in names.split()), "pipelines")
        found = globals()[name] = getattr(_import_module(f"dataflow.{home}"), name)
        return found

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]


__version__ = "0.1.0"

__all__ = [
    "END",
    "START",
    "Args",
    "Ask",
    "AsyncError",
    "Budget",
    "Ceiling",
    "CodecError",
    "Context",
    "DataflowError",
    "Diagram",
    "DrawError",
    "DrawValueError",
    "Edge",
    "Event",
    "FileError",
    "Finding",
    "Flow",
    "ForLoopPipeline",
    "Graph",
    "GraphError",
    "IfElsePipeline",
    "Loop",
    "LoopNameError",
    "LoopReport",
    "LoopResult",
    "MapPipeline",
    "MissingExtraError",
    "NoGraphvizError",
    "Node",
    "ParallelPipeline",
    "PipelineBase",
    "PipelineTypeError",
    "PipelineValueError",
    "Position",
    "Remark",
    "Report",
    "ResumeError",
    "RouteError",
    "Run",
    "RunBusyError",
    "RunError",
    "RunExistsError",
    "RunInfo",
    "SequentialPipeline",
    "SettingsError",
    "SourceError",
    "Stall",
    "StalledError",
    "Step",
    "StepTimeoutError",
    "StoreError",
    "StoreUnreachableError",
    "SwitchPipeline",
    "Topology",
    "Tracing",
    "TrackedList",
    "UnknownRunError",
    "Upgrade",
    "Visit",
    "WhileLoopPipeline",
    "aresume",
    "arun",
    "ask",
    "astream",
    "cancel_run",
    "check",
    "context",
    "delete_run",
    "draw",
    "flow",
    "fork_run",
    "forlooppipeline",
    "ifelsepipeline",
    "list_runs",
    "load_run",
    "metered",
    "placeholder",
    "resource",
    "resume",
    "run",
    "run_many",
    "sequentialpipeline",
    "stream",
    "stream_many",
    "switchpipeline",
    "watch",
    "watch_run",
    "whilelooppipeline",
]
