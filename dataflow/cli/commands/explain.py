"""`dataflow explain`."""

import sys

import click

from dataflow.cli.errors import CommandError


@click.command()
@click.argument("rule", required=False)
@click.option("--all", "every_rule", is_flag=True, help="Explain every rule, as one page of Markdown.")
def explain(rule: str | None, every_rule: bool) -> None:
    """Say what a RULE finds, why it matters and how to mend it. With no RULE, list the rules."""
    from dataflow.analysis.rules import RULES
    from dataflow.api.scan.settings import suggestion

    if rule is not None and rule not in RULES:
        raise CommandError(f"there is no rule {rule!r}. {suggestion(rule, RULES, 'rules')}")
    if rule is None and not every_rule:
        width = max(map(len, RULES))
        for each in RULES.values():
            click.echo(f"{each.name:{width}}  {each.severity:7}  {each.summary}")
        return
    page = _section(rule) if rule else manual()
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(page))
    else:
        click.echo(page)


def manual() -> str:
    """Return the manual's page of rules."""
    from dataflow.analysis.rules import RULES

    table = [f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {rule.summary} |" for rule in RULES.values()]
    return "\n\n".join(
        [
            "# Rules",
            "<!-- Made by `make docs` from the text in dataflow/analysis/rules/. -->",
            "`dataflow explain RULE` prints a section of this page. To turn a rule off, see [ci.md](ci.md).",
            "\n".join(["| Rule | Severity | Finds |", "|---|---|---|", *table]),
            *map(_section, RULES),
        ]
    )


def _section(name: str) -> str:
    from dataflow.analysis.rules import RULES

    rule = RULES[name]
    return f"## {rule.name}\n\n{rule.summary.rstrip('.')}. Severity: {rule.severity}.\n\n{rule.explanation.strip()}"
