"""A report as workflow commands, which GitHub Actions shows as annotations on a pull request."""

from dataflow.analysis.report import Report
from dataflow.cli.formats.places import from_repository, place

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_MESSAGE = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_PROPERTY = {**_IN_MESSAGE, ord(":"): "%3A", ord(","): "%2C"}


def as_github(report: Report) -> str:
    """Return one line for each finding, and for each file that could not be checked."""
    lines = []
    for finding in report.findings:
        # The log shows the message alone, so it carries the place too.
        message = [f"{place(finding)}: {finding.message}"]
        message += [f"{place(remark)}: {remark.message}" for remark in finding.related]
        message += [f"help: {finding.help}"] if finding.help else []
        position = {"line": 1} if finding.cell else {"line": finding.line, "col": finding.column}
        title = f"dataflow ({finding.rule})"
        lines.append(_command(_COMMANDS[finding.severity], finding.path, "\n".join(message), **position, title=title))
    for error in report.errors:
        lines.append(_command("error", error.path, f"{error.path}: {error.message}", title="dataflow"))
    return "\n".join(lines)


def _command(name: str, path: str, message: str, **properties: object) -> str:
    properties = {"file": from_repository(path).as_posix(), **properties}
    listed = ",".join(f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    return f"::{name} {listed}::{message.translate(_IN_MESSAGE)}"
