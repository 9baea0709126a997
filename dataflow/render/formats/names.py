"""The formats and directions that a diagram can be asked for in."""

from pathlib import Path

from dataflow.errors import DrawValueError

FORMATS = ("dot", "mmd", "svg", "png", "pdf", "html")
DIRECTIONS = ("TB", "LR", "BT", "RL")


def require_format(format: str) -> None:
    if format not in FORMATS:
        raise DrawValueError(f"{format!r} is no format of a diagram. Use one of {', '.join(FORMATS)}.")


def format_of(path: Path) -> str:
    """Return the format that a file's ending names."""
    ending = path.suffix[1:].lower()
    if ending not in FORMATS:
        known = ", ".join(f".{format}" for format in FORMATS)
        fault = f"unknown file ending {path.suffix!r}" if ending else "no file ending"
        raise DrawValueError(f"{path}: {fault}. Use one of {known}.")
    return ending
