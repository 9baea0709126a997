"""The rules, one a file, each with the text that `dataflow explain` and the manual show."""

from dataflow.analysis.rules.defeated_cap import defeated_cap
from dataflow.analysis.rules.never_runs import never_runs
from dataflow.analysis.rules.no_cap import no_cap
from dataflow.analysis.rules.no_exit import no_exit
from dataflow.analysis.rules.optional_cap import optional_cap
from dataflow.analysis.rules.rule import Rule
from dataflow.analysis.rules.subject import CheckedLoop, Subject
from dataflow.analysis.rules.too_many_calls import too_many_calls
from dataflow.analysis.rules.unbounded_loop import unbounded_loop
from dataflow.analysis.rules.unreachable_cap import unreachable_cap
from dataflow.analysis.rules.unreachable_node import unreachable_node

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        defeated_cap,
        no_exit,
        unbounded_loop,
        no_cap,
        never_runs,
        unreachable_node,
        unreachable_cap,
        optional_cap,
        too_many_calls,
    )
}

__all__ = ["RULES", "CheckedLoop", "Rule", "Subject"]
