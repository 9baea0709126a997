"""Agent loops that you can prove, see and resume."""

from dataflow.api.checking import check
from dataflow.api.running import run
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
from dataflow.runtime import Budget, Context, Observer, Run, context

__version__ = "0.1.0"

__all__ = [
    "END",
    "START",
    "Ask",
    "Budget",
    "Context",
    "DataflowError",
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
    "WhileLoopPipeline",
    "check",
    "context",
    "forlooppipeline",
    "ifelsepipeline",
    "placeholder",
    "run",
    "sequentialpipeline",
    "switchpipeline",
    "whilelooppipeline",
]
