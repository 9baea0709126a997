"""What a proof of a flow's loop assumes of a resume, which brings back the flow's locals and nothing else."""

from __future__ import annotations

from dataflow.analysis.encode.values import Head, HeadVariable
from dataflow.analysis.facts.abstract_values import types_of
from dataflow.analysis.facts.classes import is_receiver
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Op, Storage, Variable
from dataflow.analysis.logic.relation import Relation, variables


def resume_assumptions(resolver: Resolver, relation: Relation) -> list[str]:
    """Name each place that the loop changes and tests, and that a checkpoint may not hold."""
    heads = (var.head for var in variables([relation.back]) if isinstance(var, HeadVariable) and var.loop is relation)
    labels = (head.label for head in heads if head.label and not _is_stored(resolver, head))
    return [f"`{label}` keeps its value when the run is resumed" for label in dict.fromkeys(labels)]


def _is_stored(resolver: Resolver, head: Head) -> bool:
    """Whether it is a local, or is within the flow's input or a local of a builtin type."""
    place = head.source
    while place is not None and place.op is Op.LOAD and place.args:
        place = place.args[0]
    if place is None or type(place.data) is not Variable:
        return place is None
    if place.data.storage is Storage.GLOBAL or is_receiver(place):
        return False
    if place is head.source and not head.is_length:
        return True
    avals = resolver.abstract_values(place)
    return types_of(avals) is not None or all(aval.kind == "param" for aval in avals)
