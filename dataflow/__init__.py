"""Agent loops that you can prove, see and resume."""

from dataflow.api.checking import check
from dataflow.errors import DataflowError
from dataflow.graph import Graph
from dataflow.pipelines import (
    END,
    START,
    ForLoopPipeline,
    IfElsePipeline,
    PipelineBase,
    SequentialPipeline,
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

__version__ = "0.1.0"

__all__ = [
    "END",
    "START",
    "DataflowError",
    "ForLoopPipeline",
    "Graph",
    "IfElsePipeline",
    "PipelineBase",
    "SequentialPipeline",
    "SwitchPipeline",
    "Topology",
    "WhileLoopPipeline",
    "check",
    "forlooppipeline",
    "ifelsepipeline",
    "placeholder",
    "sequentialpipeline",
    "switchpipeline",
    "whilelooppipeline",
]
