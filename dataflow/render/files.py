"""Write a file whole or not at all."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from dataflow.errors import DrawError


def write_file(path: Path, content: bytes) -> None:
    """Write beside the file and then move into place, so that a failure leaves what was there."""
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".dataflow-{secrets.token_hex(6)}")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        if real.is_file():
            shutil.copymode(real, draft)
        draft.replace(real)
    except OSError as error:
        cause = f"{error.filename} is no folder" if isinstance(error, FileExistsError) else error.strerror
        raise DrawError(f"{path} cannot be written: {cause}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
