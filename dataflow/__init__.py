"""Agent loops that you can prove, see and resume."""

from dataflow.api.batches import run_many, stream_many
from dataflow.api.checking import check
from dataflow.api.drawing import draw
from dataflow.api.running import aresume, arun, astream, resume, run, stream
from dataflow.api.stored import delete_run, list_runs, load_run
from dataflow.errors import DataflowError
from dataflow.graph import Graph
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
from dataflow.runtime import Budget, Context, Event, Observer, Run, Tracing, context

__version__ = "0.1.0"

__all__ = [
    "END",
    "START",
    "Ask",
    "Budget",
    "Context",
    "DataflowError",
    "Event",
    "ForLoopPipeline",
    "Graph",
    "IfElsePipeline",
    "MapPipeline",
    "Observer",
    "ParallelPipeline",
    "PipelineBase",
    "Run",
    "SequentialPipeline",
    "Step",
    "SwitchPipeline",
    "Topology",
    "Tracing",
    "WhileLoopPipeline",
    "aresume",
    "arun",
    "astream",
    "check",
    "context",
    "delete_run",
    "draw",
    "forlooppipeline",
    "ifelsepipeline",
    "list_runs",
    "load_run",
    "placeholder",
    "resume",
    "run",
    "run_many",
    "sequentialpipeline",
    "stream",
    "stream_many",
    "switchpipeline",
    "whilelooppipeline",
]
