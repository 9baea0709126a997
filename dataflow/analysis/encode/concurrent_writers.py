"""Allow for writers that may run at any time: callbacks, operators, threads, tasks and a generator's consumer."""

from __future__ import annotations

from functools import cached_property

from dataflow.analysis.encode.effects import Effects
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import Symbol, Value, choice, is_outside
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import may_be_seen, types_of
from dataflow.analysis.facts.interference import Interference
from dataflow.analysis.facts.uses import TooCommon
from dataflow.analysis.facts.writers import Change, function_of
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.reasons import quote


class ConcurrentWriters:
    def __init__(self, e: Encoding) -> None:
        self.e = e

    def applied(self, stored: Value, site: Site, effects: Effects) -> Value:
        """Return what a load gives, if the loop's own code left `stored` there."""
        e, interference, name = self.e, effects.interference, effects.label or effects.name
        # That nothing replaces a module's imports, classes and functions by a computed name goes without saying.
        is_code = effects.field.kind == "variable" and all(
            aval.kind in ("class", "function", "module", "external") and "()" not in str(aval.of)
            for aval in e.resolver.abstract_values(effects.source)
        )
        for reflection in list(interference.reflective_uses)[: not is_code]:
            e.doubt(reflection)
        elsewhere = [call for call in interference.handed if call.code is not e.root.code]
        if elsewhere:
            where = elsewhere[0].position
            e.notes[f"unseen code that is handed `{effects.name}`, as at {where}, does not change `{name}`"] = None
            e.reads_shared_state = True
        if e.root.code.kind == "graph" and interference.has_other_writers:
            e.notes[f"the code that streams or resumes the run does not change `{name}`"] = None
        if interference.may_reenter:
            e.notes[f"`{e.root.code.qualname}` does not change `{name}` by calling itself"] = None
        change = interference.anytime | (interference.paused if self._suspends else Change.NONE)
        if not change:
            return stored
        if self.runs_only_before_loop(interference) and e.is_in_target(site):
            e.notes[f"no other thread changes `{name}`"] = None
            return stored
        changed = effects.havoc(site, change, lambda: stored, _why(name, interference)) or stored
        # A witness may do without a callback that only sets a flag, and without any change to an answer.
        is_answer = isinstance(effects.holder, Symbol) and is_outside(effects.holder)
        return choice(e.flag(site, Role.LIKELY), changed, stored) if is_answer or effects.is_a_flag else changed

    def runs_only_before_loop(self, interference: Interference) -> bool:
        """Whether code that may write a place can run before the loop, but not while it goes round."""
        return bool(interference.anytime) and not interference.is_threaded and not self._lets_others_run

    @cached_property
    def _steps(self) -> list[Instruction]:
        blocks = self.e.target.blocks if self.e.target else self.e.root.code.blocks
        return [step for block in blocks for step in block.instructions]

    @cached_property
    def _suspends(self) -> bool:
        return any(step.op is Op.SUSPEND or is_prim(step, "anext") for step in self.e.root.code.instructions)

    @cached_property
    def _lets_others_run(self) -> bool:
        try:
            return any(map(self._may_run_code, self._steps))
        except TooCommon:
            return True

    def _may_run_code(self, step: Instruction) -> bool:
        program, avals = self.e.program, self.e.resolver.abstract_values
        if not step.may_raise or step.op is Op.RAISE:
            return False
        if step.op is Op.CALL:
            targets = program.calls.targets(step)
            is_plain = not targets.method or targets.method in library.READING | library.MUTATING
            is_pure = all(
                name.startswith(("builtins.", "re.", "math.")) and library.effect_of(name) is library.Effect.READS
                for name in targets.externals
            )
            if targets.functions or targets.classes or targets.is_indirect or not is_plain or not is_pure:
                return True
        elif is_prim(step, "next", "unpack", "extend"):
            source = (
                step.args[0].args[0] if step.data == "next" and step.args[0].args else step.args[step.data == "extend"]
            )
            return types_of(avals(source)) is None
        elif step.op not in (Op.PRIM, Op.LOAD, Op.STORE, Op.DELETE, Op.NEW) or is_prim(step, "anext", "import"):
            return True
        if type(step.data) is str and step.op in (Op.LOAD, Op.STORE, Op.DELETE):
            owners = avals(step.args[0])
            if (
                any(map(may_be_seen, owners))
                and is_attribute(step)
                and step.data not in library.READING | library.MUTATING
            ):
                return bool(program.calls.definers(step.data))
            return any(o.kind == "instance" and self.e.resolver.lookup_code(o, step.data) for o in owners)
        return any(aval.kind in ("instance", "deferred") for operand in step.args for aval in avals(operand))


def _why(name: str, interference: Interference) -> str:
    cause = interference.cause
    if isinstance(cause, Code):
        return f"`{name}` may be changed by way of `{function_of(cause).qualname}`, which may be called at any time"
    if cause is not None:
        return f"`{name}` may be changed by way of {quote(cause.text)} ({cause.position}), which could not be followed"
    return f"`{name}` is shared too widely to find all that may change it"
