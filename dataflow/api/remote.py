"""Stop and follow a stored run from any process."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from contextlib import closing
from functools import partial

from dataflow.runtime import Visit
from dataflow.store import open_store, pinned

_SECONDS_BETWEEN_LOOKS = 0.05


def cancel_run(run_id: str, *, store: str | os.PathLike[str]) -> bool:
    """Ask a run to stop after its steps in flight, and return at once whether it was running. It can be resumed."""
    with closing(open_store(store)) as opened:
        return opened.request_cancel(run_id)


def watch_run(run_id: str, *, store: str | os.PathLike[str]) -> Generator[Visit, None, None]:
    """Yield a run's `steps` from the first, and each new one as it is committed, until the run is not running."""
    from dataflow.store.log import follow

    place = pinned(store)
    with closing(open_store(place)) as opened:
        opened.info(run_id)  # A wrong id is refused here, and not at the first step.

    def steps() -> Generator[Visit, None, None]:
        with closing(open_store(place)) as opened:
            yield from (Visit(*row) for row in follow(opened, run_id, partial(time.sleep, _SECONDS_BETWEEN_LOOKS)))

    return steps()
