"""Write a file whole or not at all."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path


def write_whole(path: Path, content: bytes) -> None:
    """Write beside the file and then move into place, so that a failure leaves what was there.

    A link is followed, and the file keeps its mode and, where that is allowed, its owner.
    """
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".dataflow-{secrets.token_hex(6)}")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "xb") as file:
            if real.is_file():
                with suppress(OSError, AttributeError):  # Windows has no `chown`.
                    os.chown(draft, real.stat().st_uid, real.stat().st_gid)
                shutil.copymode(real, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(real)
    finally:
        with suppress(OSError):
            draft.unlink()
