"""Work out the cap at one site, by the limits of its row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from dataflow.analysis import limits
from dataflow.analysis.facts.defaults import is_no_limit
from dataflow.analysis.facts.program import Program
from dataflow.analysis.frameworks import schema
from dataflow.analysis.frameworks.assignments import mentions_of
from dataflow.analysis.frameworks.caps import NO_CAP, Cap, Passes, all_met, first_met, one_of
from dataflow.analysis.frameworks.contents import is_a_list
from dataflow.analysis.frameworks.schema import Limit, Policy, Setting
from dataflow.analysis.frameworks.setting_paths import Paths, class_name
from dataflow.analysis.frameworks.sites import Site, Sites, is_from, method_calls
from dataflow.analysis.frameworks.value_tracing import ValueTracer, View
from dataflow.analysis.frameworks.values import ABSENT, Source, Value, Values
from dataflow.analysis.frameworks.versions import Versions
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim
from dataflow.analysis.ir.ops import IN_PLACE

_ADDING_NODES = ("add_node", "add_sequence")


class CapReader:
    """`releases` says which release was taken of each distribution that was asked about."""

    def __init__(self, program: Program, sites: Sites, site: Site, versions: Versions, view: View) -> None:
        self._program, self._sites, self._site, self._versions = program, sites, site, versions
        self.tracer = ValueTracer(program, view)
        self.paths = Paths(program, self.tracer, site)
        self._view = view
        self.releases: dict[str, str] = {}

    def cap(self) -> Cap:
        found = self._cap(self._site.row.cap, self._site.made)
        for name in self._site.row.counters.split() if found.holds else ():
            if any(
                step.op is Op.STORE and self._may_be_the_librarys(step) for step in mentions_of(self._program, name)
            ):
                return Cap("unknown", f"the project assigns `{name}`, by which the library counts")
        return found

    def _may_be_the_librarys(self, store: Instruction) -> bool:
        """Whether a store is to an attribute of something other than the project's own objects."""
        owners = self._program.resolver.abstract_values(store.args[0]) if type(store.data) is str else None
        return owners is not None and not (owners and all(owner.kind == "instance" for owner in owners))

    def _cap(self, limit: Limit | None, subject: Value) -> Cap:
        match limit:
            case None:
                return NO_CAP
            case schema.Setting():
                return self._setting(limit, subject, lambda: self._default(limit, subject))
            case schema.Policy():
                return self._policy(limit, subject)
            case schema.FirstMet():
                return first_met([self._cap(one, subject) for one in limit.limits])
            case schema.When():
                return self._when(limit, subject)
            case schema.Since():
                return self._since(limit, subject)
            case schema.EachRun():
                return self._each_run(limit, subject)
            case schema.Elsewhere():
                return self._elsewhere(limit)
            case schema.Default():
                return self._by_default(limit.passes, 0, f"its default of {limit.passes:,} {self._site.row.unit}")
        if limit.kind == "none" and limit.reason and subject.at:
            return Cap("none", remarks=((subject.at, f"`{class_name(subject)}` {limit.reason}"),))
        return Cap(limit.kind, limit.reason)

    def _by_default(self, passes: int, extra: int, what: str) -> Cap:
        if passes >= limits.NO_REAL_CAP:
            return Cap("none", f"only {what} stands behind it")
        return Cap("count", f"it stops at {what}", (Passes(None, passes + extra),))

    def _default(self, setting: Setting, subject: Value) -> Cap:
        if not isinstance(setting.default, int):
            return self._cap(setting.default, subject)
        what = f"the default `{_name(setting)}` of {setting.default:,}"
        if setting.kind == "count":
            return self._by_default(setting.default, setting.extra, what)
        return Cap(setting.kind, f"it stops at {what}")

    def _setting(self, setting: Setting, subject: Value, default: Callable[[], Cap]) -> Cap:
        return self._number(setting, self.paths.find(subject, setting.path), default)

    def _number(self, setting: Setting, values: Values, default: Callable[[], Cap]) -> Cap:
        # An expression that is not constant stands for its constant values too.
        varying = {value.written for value in values if value.kind in ("given", "number")}
        values = [one for one in values if not (one.written in varying and _is_plain(one))]
        caps = [cap for value in values for cap in self._meanings(setting, value, default)]
        texts = dict.fromkeys(value.written.text for value in values if value.written and value.kind != "absent")
        if any(value.kind == "absent" for value in values) or len(texts) != 1:
            return one_of(caps, f"`{_name(setting)}` is set")
        return one_of(caps, _is_on(setting, next(iter(texts))))

    def _meanings(self, setting: Setting, value: Value, default: Callable[[], Cap]) -> Iterator[Cap]:
        name, written = _name(setting), value.written
        is_zero = value.kind == "const" and value.is_a_number and value.data <= 0
        meaning = setting.none if value.is_none else setting.zero if is_zero else "count"
        if value.kind == "absent" or meaning == "default":
            found = default()
            yield replace(found, source=max(found.source, value.source)) if found.kind == "none" else found
        elif value.kind == "const" and (meaning == "off" or is_no_limit(value.data)):
            assert value.at is not None
            said = f"`{name}` is `{value.at.text if is_no_limit(value.data) else value.data}`"
            switch = value.at if setting.kind == "count" else None
            yield Cap("none", said, remarks=((value.at, f"here {said}"),), source=value.source, switch=switch)
        elif value.kind == "const":
            is_whole = value.is_a_number and (setting.kind != "count" or setting.zero != "off" or not value.data % 1)
            if meaning == "error" or not is_whole:
                yield Cap("unknown", f"`{name}` may be `{value.data!r}`, which is no limit that the library knows")
            else:
                passes = Passes(None, max(1, math.ceil(value.data) + setting.extra))
                yield _held(setting, f"`{name}` is {value.data}", passes)
        elif written is not None and not is_prim(written, *IN_PLACE) and _is_a_number(setting, value):
            cap = _held(
                setting, f"`{name}` is `{written.text}`", Passes(written, setting.extra, setting.zero == "count")
            )
            may_be_none = value.kind not in ("number", "operation") and not value.is_set
            may_be_off = setting.zero == "off" or (setting.none == "off" and may_be_none)
            is_optional = may_be_off and value.kind != "object"
            yield replace(cap, conditions=(*cap.conditions, _is_on(setting, written.text))) if is_optional else cap
            if setting.zero == "default" or (setting.none == "default" and may_be_none):
                # A caller who leaves it at that is found by the other reading.
                found = default()
                yield found if found.kind != "none" else NO_CAP
        else:
            yield Cap("unknown", f"`{name}` could not be followed to a value")

    def _policy(self, policy: Policy, subject: Value) -> Cap:
        assert subject.at is not None
        if policy.path == "*":
            call = subject.at
            given = [self.tracer.values(arg, subject.frame) for arg in call.args[1:]]
            caps = [self._among(policy, values, call) for values in given]
            return all_met(caps) if policy.needs_all else first_met(caps)
        return self._among(policy, self.paths.find(subject, policy.path), subject.at, subject)

    def _among(self, policy: Policy, values: Values, reader: Instruction, subject: Value | None = None) -> Cap:
        caps = []
        for value in values:
            if value.kind == "absent" or value.is_none:
                cap = self._cap(policy.default, subject) if subject else NO_CAP
            else:
                cap = self._object(policy, value, reader)
            caps.append(replace(cap, source=max(cap.source, value.source)) if cap.kind == "none" else cap)
        return one_of(caps, f"`{policy.path}` has its cap")

    def _object(self, policy: Policy, value: Value, reader: Instruction) -> Cap:
        if is_a_list(value):
            elements = self.tracer.contents.elements(value, reader)
            caps = [self._among(policy, element, reader) for element in elements]
            return all_met(caps) if policy.needs_all else first_met(caps)
        if value.kind == "operation" and value.at is not None:
            caps = [self._among(policy, self.tracer.values(arg, value.frame), reader) for arg in value.at.args]
            if value.data == "or":
                return first_met(caps)
            found = all_met(caps)
            if found.kind == "none" and any(cap.holds for cap in caps):
                found = replace(found, remarks=(*found.remarks, (value.at, "with `&`, both must be met")))
            return found
        if value.kind in ("object", "name") and class_name(value) in policy.classes and self._is_its_own(value):
            found = self._cap(policy.classes[class_name(value)], value)
            return replace(found, switch=value.at) if value.kind == "name" and found.kind == "none" else found
        if policy.is_open:
            may_cap = any(not isinstance(one, schema.Fixed) for one in policy.classes.values())
            is_a_class = value.kind == "own" or (value.kind == "object" and class_name(value)[:1].isupper())
            if is_a_class or not may_cap:
                return NO_CAP
            if value.kind == "given" and value.data and self._view != "any":
                return Cap("none", f"`{policy.path}` is empty by default", source=Source.DEFAULT)
        return Cap("unknown", f"`{policy.path}` could not be followed to an object of a known class")

    def _is_its_own(self, value: Value) -> bool:
        """A list of plug-ins may have those of the library that this one is built on."""
        return is_from(self._site.library, value.data) or self._sites.is_an_agents(value.data)

    def _when(self, when: schema.When, subject: Value) -> Cap:
        caps = []
        for value in self.paths.find(subject, when.path):
            if self._view == "defaults" and (value.kind, value.data) == ("given", True):
                value = ABSENT
            if value.kind in ("const", "absent", "name"):
                data = {"const": value.data, "absent": when.default}.get(value.kind, class_name(value))
                cap = self._cap(when.then if data in when.values else when.otherwise, subject)
                caps.append(replace(cap, source=max(cap.source, value.source)) if cap.kind == "none" else cap)
            else:
                either = [self._cap(one, subject) for one in (when.then, when.otherwise)]
                is_settled = all(one.holds or one.kind == "unlisted" for one in either)
                caps.append(all_met(either) if is_settled else Cap("unknown", f"`{when.path}` could not be followed"))
        return one_of(caps, f"`{when.path}` lets its cap hold")

    def _since(self, since: schema.Since, subject: Value) -> Cap:
        release = self._versions.of(since.distribution)
        self.releases[since.distribution] = release.said
        if release.is_unread:
            return Cap("unknown", f"its cap depends on the release of {since.distribution}, which could not be read")
        if release.reaches(since.release):
            return self._cap(since.then, subject)
        if since.before is None:
            return Cap("unknown", f"its cap came with {since.distribution} {since.release}, and {release.said}")
        return self._cap(since.before, subject)

    def _each_run(self, each: schema.EachRun, subject: Value) -> Cap:
        gaps: list[Instruction] = []
        found = all_met(list(self._runs(each, subject, lambda: self._default(each.setting, subject), gaps, [])))
        name = _name(each.setting)
        untraced = (one for one in mentions_of(self._program, name) if one not in self.tracer.contents.read)
        if gaps and not all(one.op is Op.CALL and self._is_about_another(one) for one in untraced):
            return Cap("unknown", f"it may be given `{name}` where it could not be followed")
        return replace(found, assumes=(*found.assumes, f"code that was not read runs it with no other `{name}`"))

    def _is_about_another(self, call: Instruction) -> bool:
        """Whether a call makes another loop, or is of a method of an object that another loop's call made."""
        callee = call.args[0]
        owners = ValueTracer(self._program).values(callee.args[0]) if is_attribute(callee) else []
        makers = [one.at for one in owners if one.kind == "object" and one.at and one.at is not self._site.call]
        return bool(
            self._sites.at(call) or (owners and len(makers) == len(owners) and all(map(self._sites.at, makers)))
        )

    def _runs(
        self,
        each: schema.EachRun,
        subject: Value,
        default: Callable[[], Cap],
        gaps: list[Instruction],
        originals: Sequence[Instruction],
    ) -> Iterator[Cap]:
        """Yield the cap of each run of an object and its copies. `gaps` gets those that may have other runs."""
        made = subject.at
        assert made is not None
        uses = method_calls(self._program, made)
        calls = [call for call in uses.calls if call not in originals and self._may_be_called_on(call, made)]
        runs = [call for call in calls if call.args[0].data in self._site.row.runs.split()]
        copies = [call for call in calls if call.args[0].data == each.rebind]
        others = [call for call in calls if str(call.args[0].data).startswith(("with_", "bind", "as_"))]
        if not uses.is_complete or uses.handed or set(others) - set(copies) or not (runs or copies):
            gaps.append(made)
        for run in runs:
            cap = self._setting(each.setting, Value("object", f"{subject.data}().{run.args[0].data}", run), default)
            if cap.kind == "none":
                gaps += [run] if self._is_in_a_graph(run) else []
                cap = replace(cap, remarks=(*cap.remarks, (run, f"this run has no `{_name(each.setting)}`")))
            yield cap
        for call in copies:
            copy = Value("object", f"{subject.data}().{each.rebind}", call)
            inherited = default
            for path in reversed(each.rebound):
                inherited = partial(self._setting, replace(each.setting, path=path), copy, inherited)
            inherited()  # Its setting is then known to be no stray, though every run may override it.
            yield from self._runs(each, copy, inherited, gaps, [*originals, call])
        if not (runs or copies):
            yield default()

    def _may_be_called_on(self, call: Instruction, made: Instruction) -> bool:
        """The search for aliases ignores order, so it takes `agent` for both objects of `agent = agent.copy()`."""
        owners = ValueTracer(self._program).values(call.args[0].args[0])
        return any(one.at is made or not (one.kind == "object" or one.is_none) for one in owners)

    def _is_in_a_graph(self, run: Instruction) -> bool:
        """Whether a run is made by a node, and so may have the limit of that node's graph."""
        handed = self._program.points_to.callers(run.code).handed if run.code.kind == "function" else {}
        return any(call.op is Op.CALL and call.args[0].data in _ADDING_NODES for call in handed)

    def _elsewhere(self, elsewhere: schema.Elsewhere) -> Cap:
        setting = elsewhere.setting

        def default() -> Cap:
            return self._default(setting, self._site.made)

        caps = []
        for step in mentions_of(self._program, setting.path):
            if step.op is Op.CALL and setting.path in step.data:
                caps.append(self._number(setting, self.tracer.contents.argument(step, (), setting.path), default))
            elif step.op is Op.STORE and step.data is not None:
                given = self.tracer.values(step.args[-1])
                caps.append(self._number(setting, [replace(one, written=step.args[-1]) for one in given], default))
            else:
                caps.append(Cap("unknown", f"`{setting.path}` could not be followed to a value"))
        if caps and all(cap.kind == "none" for cap in caps):
            return all_met(caps)
        found = all_met([*caps, default()])
        if found.kind == "none":
            return Cap("unknown", f"`{setting.path}` is off for some runs, which may be this one's")
        return replace(found, conditions=(*found.conditions, *filter(None, [elsewhere.condition])))


def _name(setting: Setting) -> str:
    *_, before, last = f".{setting.path}".split(".")
    return before.removesuffix("()") if before.endswith("()") else last


def _is_on(setting: Setting, text: str) -> str:
    return f"`{text}` is a whole number above 0" if setting.zero == "off" else f"`{text}` is not None"


def _is_plain(value: Value) -> bool:
    return value.kind == "const" and type(value.data) is int and value.data > 0 and not is_no_limit(value.data)


def _is_a_number(setting: Setting, value: Value) -> bool:
    if value.kind == "number" or (value.kind, value.data) in (("given", False), ("operation", "add")):
        return True
    if value.kind == "object" and value.data in ("datetime.timedelta", "decimal.Decimal"):
        return setting.kind != "count"
    # Where only a number will do, whatever is given is one, as it is for `range`.
    return value.kind != "own" and setting.none == "error" and setting.zero == "count"


def _held(setting: Setting, reason: str, passes: Passes) -> Cap:
    conditions = (f"each pass adds to what `{_name(setting)}` limits",) if setting.kind == "budget" else ()
    return Cap(setting.kind, reason, (passes,) if setting.kind == "count" else (), conditions)
