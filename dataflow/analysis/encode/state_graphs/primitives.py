"""Hand each primitive and each call to the rule for it."""

from __future__ import annotations

from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.state_graphs import copies, inputs, library, reducers, routes, settings, updates
from dataflow.analysis.encode.values import ABSENT, Truth, Value, from_term
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import not_


def primitive(e: Encoding, site: Site) -> Value:
    step = site.instruction
    match step.data:
        case "input":
            return inputs.start_of(e, site, step.args[0].data)
        case "setting":
            return settings.handed(e, site, step.args[0].data)
        case "option":
            return e.once(("option", step.args[0].data.serial), lambda: Truth(e.flag(None, Role.GIVEN)))
        case "perhaps":
            return Truth(e.flag(site, why=f"it turns on when and whether LangGraph runs `{step.text}`"))
        case "missing":
            return ABSENT
        case "is missing":
            return from_term(not_(updates.is_there(e.operand(site, 0))))
        case "snapshot":
            return updates.snapshot(e, site)
        case "updated":
            return reducers.updated(e, site)
        case "copied":
            return copies.copied(e, e.operand(site, 0), site)
        case "entered":
            return inputs.as_declared(e, e.widened(site), step.args[1].data.channel)
        case "goto":
            return routes.goto(e, e.operand(site, 0), site)
        case "target":
            return routes.target(e, e.operand(site, 0), site)
        case "leads":
            return from_term(routes.leads(e, e.operand(site, 0), step.args[1].data, site))
    return e.widened(site, f"what LangGraph makes of the state at `{step.text}` could not be followed")


def call(e: Encoding, site: Site) -> Value | None:
    """Return the result of a call that has a rule here, or None."""
    return library.call(e, site) or settings.call(e, site) or copies.call(e, site) or updates.call(e, site)
