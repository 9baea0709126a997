"""The README's flow."""

import dataflow


def write(task, notes="first draft"):
    return f"{task}: {notes}"


@dataflow.flow
def refine(task):
    draft = write(task)
    for attempt in range(5):  # noqa: B007
        notes = dataflow.ask(draft)
        if notes == "ok":
            break
        draft = write(task, notes)
    return draft
