"""Follow one of the table's paths from a call to the values that the setting may have."""

from __future__ import annotations

from dataclasses import replace

from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks.detection import last_name
from dataflow.analysis.frameworks.reaching_definitions import between
from dataflow.analysis.frameworks.sites import Site, method_calls
from dataflow.analysis.frameworks.value_tracing import ValueTracer
from dataflow.analysis.frameworks.values import ABSENT, UNKNOWN, Value, Values, coming_from, distinct
from dataflow.analysis.ir import Instruction
from dataflow.analysis.ir.chains import is_attribute


def class_name(value: Value) -> str:
    return last_name(value.data) if value.kind in ("object", "name") else ""


class Paths:
    def __init__(self, program: Program, tracer: ValueTracer, site: Site) -> None:
        self._program, self._follower, self._site = program, tracer, site
        self._contents, self._signatures = tracer.contents, site.library.signatures

    def find(self, subject: Value, path: str) -> Values:
        """`subject` is a call of the library. Where something on the way is left out or `None`, so is the setting."""
        assert subject.at is not None
        first, *rest = path.split(".")
        found = self._part(subject, first)
        for step in rest:
            found = distinct([one for holder in found for one in self._inside(holder, step, subject.at)])
        return found

    def positional(self, call: Value) -> list[str]:
        return self._signatures.get(class_name(call), "").split()

    def _inside(self, holder: Value, step: str, reader: Instruction) -> Values:
        if holder.kind == "absent" or holder.is_none:
            return [replace(ABSENT, source=holder.source)]
        if holder.kind == "object" and class_name(holder) in self._signatures:
            return coming_from(self._part(holder, step), holder.source)
        return self._contents.item(holder, step, reader) if step.isidentifier() and step != "self" else [UNKNOWN]

    def _part(self, call: Value, step: str) -> Values:
        if call.kind != "object" or call.at is None:
            return [UNKNOWN]
        if step == "self":
            callee = call.at.args[0]
            owner = callee.args[0] if is_attribute(callee) and not call.data.endswith("()") else callee
            return [one for one in self._follower.values(owner, call.frame) if not one.is_none] or [UNKNOWN]
        if step.endswith("()"):
            return self._method(call, step[:-2])
        partial = self._site.partial if call.at is self._site.call else None
        if partial is not None and partial.at is not None:
            is_shifted = partial.at.data[1:2] in (("",), ("*",)) and step in self.positional(call)
            own = self._contents.argument(call.at, call.frame, step, self.positional(call))
            earlier = [UNKNOWN] if is_shifted else self._contents.argument(partial.at, partial.frame, step)
            return [one for value in own for one in (earlier if value.kind == "absent" else [value])]
        if "()" in call.data:  # A method keeps nothing that could be assigned to.
            return self._contents.argument(call.at, call.frame, step, self.positional(call))
        return self._contents.field(call, step, self.positional(call))

    def _method(self, owner: Value, name: str) -> Values:
        """Return the calls of a builder's method. Its methods give the builder back, so they may be chained."""
        assert owner.at is not None
        found: Values = []
        makers = [owner.at]
        for made in makers:
            uses = method_calls(self._program, made)
            found += [] if uses.is_complete else [UNKNOWN]
            calls = [call for call in uses.calls if call not in makers]
            found += [Value("object", f"{owner.data}().{name}", call) for call in calls if call.args[0].data == name]
            makers += [call for call in calls if call.args[0].data.startswith(("set_", "add_", "reset_"))]
        is_sure = any(one.at is not None and between(owner.at, one.at) is not None for one in found)
        return found if is_sure else [*found, ABSENT]
