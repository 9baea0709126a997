"""The ways in which Python or a library calls a function without its name being written."""

from __future__ import annotations

from dataflow.analysis.facts.abstract_values import AbstractValue
from dataflow.analysis.facts.classes import class_of, is_constructor, is_special
from dataflow.analysis.facts.library import PASSIVE_BASES, PROTOCOL_METHODS
from dataflow.analysis.facts.points_to import PointsTo, ValueFlow
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, users

# These fill in an object that nobody else has yet.
_RESTORERS = ("__setstate__",)
_MANAGING = ("__enter__", "__exit__")


class ImplicitCalls:
    def __init__(self, points_to: PointsTo, root: Code) -> None:
        self._points_to, self._resolver, self._root = points_to, points_to.resolver, root

    def sites(self, code: Code, via_root: bool) -> tuple[list[Instruction], bool]:
        """Return where Python may call a special method, and whether that is all. Only `with` is followed in full."""
        cls, is_managing = _class_of_special(code), code.name in _MANAGING
        if cls is None:
            return [], False
        if not (is_managing or (via_root and not self._points_to.is_fast)):
            return [], False
        flow = self._points_to.instances(cls)
        if code.name == "__call__":
            return list(flow.calls), False
        uses = [user for value in flow.aliases for user in users(value)]
        if not is_managing:
            return [user for user in uses if self._may_call_a_special(user)], False
        methods = [user for user in uses if is_attribute(user) and user.data == code.name]
        calls = [user for method in methods for user in users(method)]
        is_direct = all(call.op is Op.CALL and call.args[0] in methods for call in calls)
        stays_visible = flow.is_complete and not (flow.handed or flow.reflective_uses)
        return calls, bool(calls) and is_direct and stays_visible and not code.is_deferred

    def may_have_more_sites(self, code: Code) -> bool:
        """Whether the search for a special method's `sites` stopped early."""
        cls = _class_of_special(code)
        return cls is not None and not self._points_to.is_fast and self._points_to.instances(cls).overflowed

    def _may_call_a_special(self, use: Instruction) -> bool:
        if use.op is Op.CALL:
            return not self._points_to.calls.targets(use).is_certain
        return use.may_raise and not (use.op in (Op.LOAD, Op.STORE) and type(use.data) is str)

    def is_a_callback(self, code: Code, flow: ValueFlow) -> bool:
        """Whether a function is a field's factory, or a method of an object that is made for unseen code."""
        calls = self._points_to.calls
        if any(run.op is Op.CALL and "dataclasses.field" in calls.targets(run).externals for run in flow.runs):
            return True
        cls = class_of(code)
        if cls is None or flow.calls or flow.runs or is_constructor(code) or self._points_to.is_fast:
            return False
        is_own_class = class_of(self._root) in self._resolver.classes.family(cls)
        return not is_own_class and bool((instances := self._points_to.instances(cls)).handed or instances.overflowed)

    def is_implicit(self, code: Code, is_own: bool) -> bool:
        """Whether Python or a library may call a method without its name being written."""
        cls = class_of(code)
        if cls is None:
            return False
        instance, classes = AbstractValue("instance", cls, False), self._resolver.classes
        if is_constructor(code) or code.name in _RESTORERS:
            is_shared = classes.defines(instance, "__new__") or self._resolver.has_metaclass(cls)
            return not is_own or (is_shared and code.name != "__new__") or code.name == "__new__"
        if is_special(code.name) or code.name in PROTOCOL_METHODS:
            return True
        # A base that is not seen may call what overrides its methods, as `Thread.start` calls `run`.
        bases = classes.unseen_bases(cls)
        return any(base.kind != "external" or not base.of.startswith(PASSIVE_BASES) for base in bases)

    def is_by_its_wrapper(self, call: Instruction) -> bool:
        """Whether a call is of a class's saved `__init__`, on the `self` of a function that only takes its place."""
        wrapper, assignments = call.code, self._resolver.uses.assignments
        if call.op is not Op.CALL or call.data[:1] != ("",) or wrapper.made_by is None:
            return False

        def only_value(load: Instruction) -> Instruction | None:
            stores = assignments(load.data) if type(load.data) is Variable else []
            return stores[0].args[0] if len(stores) == 1 and stores[0].op is Op.STORE else None

        saved, first = only_value(call.args[0]), only_value(call.args[1])
        if not (saved and is_attribute(saved) and saved.data == "__init__" and first in wrapper.body.parameters[:1]):
            return False
        cls, values = saved.args[0], [wrapper.made_by]
        for user in (user for value in values for user in users(value)):
            if user.op is Op.STORE and type(user.data) is Variable and user.data.storage is Storage.LOCAL:
                values += [one for one in accesses(user.code)[user.data] if one.op is Op.LOAD and one not in values]
            elif user.op is Op.CALL and (maker := user.args[0]).op is Op.CALL:
                if self._points_to.calls.targets(maker).externals != ["functools.wraps"]:
                    return False
                values.append(user)
            elif not (user.op is Op.STORE and user.data == "__init__" and user.args[0].data is cls.data):
                return False
        return only_value(cls) is not None


def _class_of_special(code: Code) -> Code | None:
    """Return the class of a special method other than a constructor, or None for any other code."""
    return class_of(code) if is_special(code.name) and not is_constructor(code) else None
