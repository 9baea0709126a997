"""Save a picture."""

from pathlib import Path

from dataflow.errors import DrawError
from dataflow.syntax.writing import write_whole


def write_file(path: Path, content: bytes) -> None:
    try:
        write_whole(path, content)
    except OSError as error:
        cause = f"{error.filename} is no folder" if isinstance(error, FileExistsError) else error.strerror
        raise DrawError(f"{path} cannot be written: {cause}") from None
