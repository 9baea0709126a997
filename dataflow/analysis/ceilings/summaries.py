"""The cost of one call of a function, in terms of its parameters. Each is worked out once, callees first."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from dataflow.analysis import limits
from dataflow.analysis.ceilings import libraries
from dataflow.analysis.ceilings.binding import bind, closure, foreign_closure
from dataflow.analysis.ceilings.call_graph import CallableRef, ModelCallGraph, Site
from dataflow.analysis.ceilings.callable_flow import library_names
from dataflow.analysis.ceilings.costs import (
    ONE,
    ZERO,
    Atom,
    Blame,
    Cost,
    Count,
    Endless,
    Pending,
    count,
    endless,
    greatest,
    of_atom,
)
from dataflow.analysis.ceilings.entry_values import EntryValues
from dataflow.analysis.ceilings.formulas import (
    ANY_ARGUMENTS,
    NO_ARGUMENTS,
    UNKNOWN,
    Formula,
    Point,
    arguments,
    pairs,
    prefixed,
    substitute,
)
from dataflow.analysis.ceilings.longest_path import longest_path
from dataflow.analysis.ceilings.loop_bounds import LoopBounds
from dataflow.analysis.ceilings.recurrences import Recurrence
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.facts.classes import class_of, decorators
from dataflow.analysis.facts.points_to import PointsTo
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.ir.cfg import control_flow
from dataflow.analysis.ir.chains import decorations, is_attribute, users
from dataflow.analysis.roles.callees import is_a_stub
from dataflow.analysis.roles.loop_bodies import name_of

_CALLABLES = ("closure", "partial", "wrapped")


class Summaries:
    """`run_pipeline` gives the cost of a call that runs one."""

    run_pipeline: Callable[[Instruction], Cost]

    def __init__(
        self,
        points_to: PointsTo,
        call_graph: ModelCallGraph,
        values: Values,
        entry_values: EntryValues,
        bounds: LoopBounds,
    ) -> None:
        self._points_to, self._call_graph, self._values, self._entry_values, self._bounds = (
            points_to,
            call_graph,
            values,
            entry_values,
            bounds,
        )
        self._known: dict[Code, Cost] = {}
        self._stack: list[Code] = []
        self._callees: dict[Code, dict[Code, None]] = {}
        self._depth = self._steps = 0  # Of the callbacks that are put in for the function in hand.
        self.callers: dict[Code, dict[Code, None]] = {}  # Those that are more than a guess.

    def of(self, code: Code) -> Cost:
        if code not in self._known:
            self._stack.append(code)
            waiting, self._depth, self._steps = (self._depth, self._steps), 0, 0
            try:
                self._known[code] = self._summarise(code)
            finally:
                self._stack.pop()
                self._depth, self._steps = waiting
        return self._known[code]

    def _summarise(self, code: Code) -> Cost:
        sites = self._call_graph.sites.get(code, {})
        costs = {step: self._at(step, sites[step]) for step in sorted(sites, key=lambda step: step.order)}
        is_live = control_flow(code).is_live
        costs = {step: cost for step, cost in costs.items() if cost and is_live[step.block.number]}
        # No loop need be proved for a function that is endless anyway. One that is known to be is the better reason.
        if found := greatest(
            map(self._bounds.known_fault, (step for step in costs if costs[step] >= ONE or costs[step].endless))
        ):
            return found
        if faults := [self._fault(step, cost.endless) for step, cost in costs.items() if cost.endless]:
            return of_atom(min(faults, key=lambda fault: fault.is_guess))
        recurrence = Recurrence(code, longest_path(code, costs, self._bounds.of_loop))
        if not recurrence.calls:
            return recurrence.cost
        if not recurrence.own:
            return ZERO
        costly = [step.block for step, cost in costs.items() if Recurrence(code, cost).own]
        sites_again = (atom.site for atom in recurrence.calls)
        is_plain = all(site.op is Op.CALL and self._points_to.calls.targets(site).is_certain for site in sites_again)
        levels = self._bounds.of_recursion(code, self._cycle(code), costly, is_plain=is_plain)
        changed = recurrence.changed_parameters(self._values.of)
        early = {step: cost for step, cost in costs.items() if step.block not in levels.late}
        last = longest_path(code, early, self._bounds.of_loop) if levels.late else recurrence.cost
        each, deepest = (
            Recurrence(code, self._put_in(one, changed.get, code, sparing=code)) for one in (recurrence.cost, last)
        )
        return each.solved(levels.most, deepest.own)

    def _fault(self, step: Instruction, found: Endless) -> Endless:
        return replace(found, is_guess=True) if self._call_graph.is_a_guess(step) else found

    def _cycle(self, head: Code) -> frozenset[Code]:
        found = [head]
        for code in found:
            found += [one for one in self._callees.get(code, ()) if one not in found and self._waits_for(one, head)]
        return frozenset(found)

    def _waits_for(self, code: Code, head: Code) -> bool:
        atoms = self._known.get(code, ZERO).atoms()
        return any(isinstance(atom, Pending) and atom.callee.data in (head, *self._stack) for atom in atoms)

    def _at(self, step: Instruction, site: Site) -> Cost:
        found = ZERO
        if site.is_call:
            found = self.call(step, self._values.of(step.args[0]), self._values.arguments(step))
        if site.is_model:
            found |= self._model_call(step, is_seen=site.is_call)
        owner = self._values.of(step.args[0]) if site.accessors and step.op is not Op.CALL else UNKNOWN
        given = prefixed(owner, ANY_ARGUMENTS if step.op is not Op.LOAD else NO_ARGUMENTS)
        found += greatest(self.enter(step, foreign_closure(code), given) for code in site.accessors)
        found += sum((self.enter(step, foreign_closure(code), ANY_ARGUMENTS) for code in site.factories), ZERO)
        if site.handed:
            found += self._handing(step, site.handed)
        if site.implied is not None:
            blame = Blame(_quoted(step), step.position, f"may run `{site.implied.name}`, in a way that is not counted")
            found += of_atom(Endless(blame, is_guess=True))
        return found

    def _model_call(self, call: Instruction, *, is_seen: bool) -> Cost:
        targets = self._points_to.calls.targets(call)
        codes = [code for code, _ in targets.functions]
        if is_seen and targets.is_certain and all(code in self._call_graph.sites or is_a_stub(code) for code in codes):
            return ZERO
        if (run := self._bounds.theirs.of_run(call)) is not None:
            return run
        if libraries.is_a_batch(name_of(call)) and not is_seen:
            inputs = call.args[1] if call.data[:1] in (("",), ("inputs",)) else None
            length = self._values.length(self._values.of(inputs), inputs, call) if inputs else UNKNOWN
            return count(self._entry_values.discharge(length), Blame(_quoted(call), call.position)) * self._one(
                call.args[0]
            )
        return self._one(call.args[0], is_seen=is_seen)

    def _one(self, callee: Instruction, *, is_seen: bool = False) -> Cost:
        names = library_names(self._points_to.resolver, callee)
        if libraries.runs_an_agent("" if is_seen else name_of(callee), names) or self._bounds.theirs.is_a_runner(names):
            return endless(_quoted(callee), callee.position, "runs an agent whose own calls cannot be seen")
        return ONE

    def _handing(self, call: Instruction, handed: list[CallableRef]) -> Cost:
        names = library_names(self._points_to.resolver, call.args[0])
        if libraries.runs_a_pipeline(names):
            return self.run_pipeline(call)
        given = list(zip(call.data, call.args[1:], strict=True))
        holders = [value for _, value in given if value in self._call_graph.holders]
        if len(holders) == 1 and (attempts := self._bounds.theirs.of_caller(call)) is not None:
            return attempts * self.call(call, self._values.of(holders[0]), ANY_ARGUMENTS)
        if once := libraries.calls_once(names, self._points_to.calls.targets(call).method):
            place, keyword, is_followed = once
            for index, (role, value) in enumerate(given):
                if holders == [value] and (role == keyword or (index == place and not any(call.data[: index + 1]))):
                    rest = pairs(self._values.arguments(call))[index + 1 :] if is_followed and not role else None
                    return self.call(call, self._values.of(value), ANY_ARGUMENTS if rest is None else arguments(rest))
        cost = endless(
            _quoted(call), call.position, f"is handed `{handed[0].name}`, and may call it any number of times"
        )
        formulas = [self._values.of(value) for value in holders]
        if formulas and all(formula.kind == "param" for formula in formulas):
            return cost * greatest(self.call(call, formula, ANY_ARGUMENTS) for formula in formulas)
        return cost

    def formula_of(self, value: Instruction) -> Formula:
        return self._values.of(value)

    def call(self, site: Instruction, callee: Formula, given: Formula) -> Cost:
        """Return the cost of calling a value. It is pending while that is a parameter."""
        if callee.kind == "global" or (callee.kind == "attribute" and callee.args[0].kind == "object"):
            refs = self._call_graph.holders.get(callee.source or site, {})
            if any(one.form == "wrapper" or _has_a_maker(one) for one in refs) or _is_stored(callee, refs):
                value = self._entry_values.fixed_value(self._entry_values.discharge(callee))
                callee = value if value.kind in (*_CALLABLES, "param") else callee
        match callee.kind:
            case "param":
                return of_atom(Pending(site, callee, given))
            case "const":
                return ZERO
            case "if" | "either":
                return greatest(self.call(site, one, given) for one in callee.args[callee.kind == "if" :])
            case "closure":
                return self.enter(site, callee, given)
            case "partial":
                first = pairs(callee.args[1])
                late = {role for role, _ in pairs(given)}
                kept = [(role, value) for role, value in first if not role.isidentifier() or role not in late]
                is_exact = "**" not in late or not any(role.isidentifier() for role, _ in first)
                return self.call(site, callee.args[0], arguments(kept + pairs(given)) if is_exact else ANY_ARGUMENTS)
            case "wrapped":
                return self._under(callee.data) * self.call(site, callee.args[0], ANY_ARGUMENTS)
        return self.call_indirectly(site, callee, given)

    def call_indirectly(self, site: Instruction, callee: Formula, given: Formula) -> Cost:
        sources = [callee.source] if callee.source is not None else site.args
        steps: dict[str, Cost] = {}
        for source in sources:
            for refs in self._call_graph.holders.get(source, ()):
                # A class's constructors all run.
                step = refs.name.rpartition(".")[2] if refs.form == "class" else ""
                steps[step] = steps.get(step, ZERO) | self._call_ref(site, source, refs, callee, given)
                if self._depth and steps[step].endless:
                    return steps[step]
        return steps.pop("", ZERO) | sum(steps.values(), ZERO)

    def _call_ref(
        self, site: Instruction, source: Instruction, refs: CallableRef, callee: Formula, given: Formula
    ) -> Cost:
        code = refs.model_caller
        if refs.form == "wrapper":
            return endless(_quoted(site), site.position, f"may call `{refs.name}` any number of times")
        if isinstance(code, Instruction):
            is_plain = not libraries.is_a_batch(refs.name)
            return self._one(code) if is_plain else endless(_quoted(site), site.position, "sends a batch")
        if refs.form == "class":
            targets = self._points_to.calls.of_callee(source)
            if targets.is_certain and all(other is not code for other, _ in targets.functions):
                return ZERO
            made = self._values.of(site) if site.args[0] is source and site.code in self._stack[-1:] else UNKNOWN
            given = prefixed(made, given if code.name in ("__init__", "__new__") else ANY_ARGUMENTS)
        elif refs.form == "instance":
            given = prefixed(callee, given)
        elif class_of(code):
            given = self._with_receiver(code, source, callee, given)
        return self.enter(site, foreign_closure(code), given, is_sure=(source, code) in self._call_graph.sure)

    def _with_receiver(self, method: Code, source: Instruction, callee: Formula, given: Formula) -> Formula:
        if callee.kind != "attribute" or callee.data != method.name or not is_attribute(source):
            return ANY_ARGUMENTS
        on_class = [aval.kind == "class" for aval in self._points_to.resolver.abstract_values(source.args[0])]
        if not any(on_class) or "classmethod" in decorators(method):
            return prefixed(callee.args[0], given)
        return given if all(on_class) else ANY_ARGUMENTS

    def enter(self, site: Instruction, function: Formula, given: Formula, *, is_sure: bool = True) -> Cost:
        """Return the cost of calling a closure."""
        code: Code = function.data
        if function.kind != "closure" or self._depth >= limits.MODEL_DEPTH or self._steps > limits.CALLBACKS:
            return endless(_quoted(site), site.position, "goes through too many callbacks to follow")
        if code not in self._call_graph.sites:
            return ZERO
        for caller in self._stack[-1:]:
            self._callees.setdefault(caller, {})[code] = None
            if is_sure:
                self.callers.setdefault(code, {})[caller] = None
        if code in self._stack:
            return of_atom(Pending(site, function, given))
        summary = self.of(code)
        self._steps += self._depth > 0
        self._depth += 1
        try:
            return self._put_in(summary, bind(function, given, self._values.of), self._point(site, code))
        finally:
            self._depth -= 1

    def _point(self, site: Instruction, callee: Code) -> Point | None:
        """Return up to where the function in hand must leave alone what a callee reads."""
        if not self._stack:
            return None
        is_prompt = not callee.is_deferred or [user.data for user in users(site)] == ["await"]
        return site if site.code is self._stack[-1] and is_prompt else self._stack[-1]

    def _put_in(
        self,
        cost: Cost,
        value_of: Callable[[Instruction], Formula | None],
        at: Point | None,
        sparing: Code | None = None,
    ) -> Cost:
        def replaced(atom: Atom) -> Cost:
            if isinstance(atom, Count):
                return count(self._entry_values.discharge(substitute(atom.formula, value_of, at)), atom.blame)
            if isinstance(atom, Pending) and not (sparing and atom.callee.data is sparing):
                return self.call(atom.site, *(substitute(one, value_of, at) for one in (atom.callee, atom.arguments)))
            return of_atom(atom)

        return cost.map(replaced)

    def from_outside(self, code: Code) -> Cost:
        """Return the cost of calling a function by its name, so with its decorators, from code that is not seen."""
        found, self._steps = self.of(code), 0
        if not found.map(lambda atom: ZERO if _is_given_to_a_maker(atom, code) else of_atom(atom)):
            return ZERO  # It is a decorator's wrapper, and is counted with what it wraps.
        results = decorations(code)
        if results and (value := self._values.of(results[-1])) != closure(code):
            if value.kind not in _CALLABLES:
                return self.resolved(found * self._under(results[0]))
            given = [(_role(one), self._values.of(one)) for one in code.body.parameters]
            found = self.call(results[-1], value, arguments(given))
        return self.resolved(found)

    def _under(self, decorator: Instruction) -> Cost:
        if (attempts := self._bounds.theirs.of_decorator(decorator)) is not None:
            return attempts
        fault = "may call the function under it any number of times"
        return endless(f"the decorator {_quoted(decorator)}", decorator.position, fault)

    def resolved(self, cost: Cost) -> Cost:
        """Return a cost with nothing pending: a parameter is whatever seen code may give it."""

        def replaced(atom: Atom) -> Cost:
            if not isinstance(atom, Pending):
                return of_atom(atom)
            call = self.call_indirectly if atom.callee.kind == "param" else self.call
            return call(atom.site, atom.callee, atom.arguments)

        for _ in range(limits.MODEL_DEPTH):
            if not any(isinstance(atom, Pending) for atom in cost.atoms()):
                return cost
            cost = cost.map(replaced)
        return endless("it", None, "goes through too many callbacks to follow")


def _is_given_to_a_maker(atom: Atom, code: Code) -> bool:
    return isinstance(atom, Pending) and atom.callee.kind == "param" and atom.callee.data.code is not code


def _role(parameter: Instruction) -> str:
    kind: str = parameter.data.kind
    return kind if "*" in kind else parameter.data.name if kind == "keyword" else ""


def _has_a_maker(refs: CallableRef) -> bool:
    """Whether a function is made by a call of another, whose parameters it may use."""
    code = refs.model_caller
    return isinstance(code, Code) and bool(closure(code).args)


def _is_stored(callee: Formula, refs: dict[CallableRef, None]) -> bool:
    return callee.kind == "attribute" and any(one.name.rpartition(".")[2] != callee.data for one in refs)


def _quoted(step: Instruction) -> str:
    return f"`{name}`" if (name := name_of(step)) else "the code"
