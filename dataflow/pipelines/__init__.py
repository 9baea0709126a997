"""Pipelines in memory: a drop-in for `agentscope.pipelines` as it was before AgentScope 0.1.3, and more."""

from dataflow.graph.actions import placeholder
from dataflow.pipelines.ask import Ask
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.classic import (
    ForLoopPipeline,
    IfElsePipeline,
    SequentialPipeline,
    SwitchPipeline,
    WhileLoopPipeline,
)
from dataflow.pipelines.functional import (
    forlooppipeline,
    ifelsepipeline,
    sequentialpipeline,
    switchpipeline,
    whilelooppipeline,
)
from dataflow.pipelines.parallel import MapPipeline, ParallelPipeline
from dataflow.pipelines.stall import Stall
from dataflow.pipelines.step import Step
from dataflow.pipelines.topology import END, START, Topology

__all__ = [
    "END",
    "START",
    "Ask",
    "ForLoopPipeline",
    "IfElsePipeline",
    "MapPipeline",
    "ParallelPipeline",
    "PipelineBase",
    "SequentialPipeline",
    "Stall",
    "Step",
    "SwitchPipeline",
    "Topology",
    "WhileLoopPipeline",
    "forlooppipeline",
    "ifelsepipeline",
    "placeholder",
    "sequentialpipeline",
    "switchpipeline",
    "whilelooppipeline",
]
