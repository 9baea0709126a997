"""What `saving` and `loading` agree on, and how a description reads where there is no code."""

from typing import Any

from dataflow.runtime.flows.addresses import spelled

Parts = list[Any]

# What the checkpoint has of each local.
STORED, UNBOUND, DEAD = "v", "u", "-"
# The key that an exception's parts are kept under, by which a fault in one of them is known.
RAISED = "<raised>"


def shown(parts: list[Any]) -> Any:
    """Return what stands for a description where there is no code to load it with. Locals are a dict."""
    match parts:
        case ["locals", _, values, states, *_]:
            return {name: value for (name, value), state in zip(values.items(), states, strict=True) if state == STORED}
        case ["shared", _, value]:
            return value
        case ["address", _, address]:
            return f"<{spelled(address)}>"
        case ["exception", held]:
            return f"{held[RAISED][0]}{held[RAISED][2]}"
        case ["name" | "class" | "module", name] | ["closure", _, _, name, *_]:
            return f"<{name}>"
    return f"<{parts[0]}>"
