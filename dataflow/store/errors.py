"""What a store refuses, in the same words whichever kind it is. `place` is as it may be shown."""

from dataflow.errors import RunBusyError, RunExistsError, StoreError, UnknownRunError


def unknown(place: str, run_id: str) -> UnknownRunError:
    return UnknownRunError(f"{place} has no run {run_id!r}. `dataflow runs --store {place}` lists them.")


def taken(place: str, run_id: str) -> RunExistsError:
    return RunExistsError(f"{place} has a run {run_id!r} already. Resume it, delete it, or give another run_id.")


def busy(run_id: str) -> RunBusyError:
    return RunBusyError(f"run {run_id!r} is running already, and a run has one owner. Wait for it, or end its process.")


def overtaken(place: str) -> RunBusyError:
    return RunBusyError(f"another owner has written to this run in {place}, so this one stops")


def read_only(place: str, cause: object) -> StoreError:
    return StoreError(
        f"the store {place} is read-only here ({cause}). Its runs can be listed, loaded and shown. "
        "To start, resume, cancel or delete one, get write access, or use a copy."
    )


def damaged(subject: str, detail: object) -> StoreError:
    return StoreError(f"{subject} is damaged ({detail}). It was left as it is: restore the store from a copy.")


def require_version(subject: str, version: object, latest: int) -> None:
    """Raise unless a store or a run has a format that this release reads."""
    if not isinstance(version, int) or version < 1:
        raise damaged(subject, f"there is no format version {version}")
    if version > latest:
        raise StoreError(
            f"{subject} has format version {version}, which is newer than version {latest} that this dataflow reads. "
            "Upgrade dataflow."
        )
