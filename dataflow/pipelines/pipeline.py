"""The classes, under the module name that AgentScope programs import them from."""

from dataflow.graph.actions import placeholder
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.classic import (
    ForLoopPipeline,
    IfElsePipeline,
    SequentialPipeline,
    SwitchPipeline,
    WhileLoopPipeline,
)

__all__ = [
    "ForLoopPipeline",
    "IfElsePipeline",
    "PipelineBase",
    "SequentialPipeline",
    "SwitchPipeline",
    "WhileLoopPipeline",
    "placeholder",
]
