"""A web service that starts, streams, answers and cancels runs. It outlasts `kill -9`, and an edit to the flow.

    pip install fastapi uvicorn && python examples/service.py 8000
    curl -N localhost:8000/runs/a17 --json '{"user": "ada", "topic": "tide pools"}'
    curl -N localhost:8000/runs/a17/answers --json '{"KEY OF THE QUESTION": "yes"}'

It has no authentication, so it listens on loopback alone.
"""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import chat_model
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

import dataflow

STORE = os.environ.get("DATAFLOW_STORE", "runs.db")
STATUS_CODES = {dataflow.UnknownRunError: 404, dataflow.RunExistsError: 409, dataflow.RunBusyError: 409}


@dataflow.flow
def article(topic: str) -> str:
    model = dataflow.context().deps
    text = ""
    for part in ("opening", "middle", "ending"):
        text += model(f"Write the {part} of a short article.", f"{topic}\n{text}", f"The {part}. ")
        dataflow.context().emit(text)
    if dataflow.ask(f"Publish this? {text}") != "yes":
        return "withheld"
    return text


class Order(BaseModel):
    user: str
    topic: str


going: set[asyncio.Task[None]] = set()


async def launch(*x: Any, **options: Any) -> StreamingResponse:
    """Start or resume a run in a task of its own, so that it goes on if its client leaves."""
    events = dataflow.astream(article, *x, store=STORE, deps=chat_model.ask, **options)
    lines: asyncio.Queue[str | None] = asyncio.Queue()
    lines.put_nowait(line_of(await anext(events)))  # What is refused raises here, and becomes an HTTP error.

    async def relay() -> None:
        try:
            async for event in events:
                lines.put_nowait(line_of(event))
        finally:
            lines.put_nowait(None)

    async def body() -> AsyncIterator[str]:
        while (line := await lines.get()) is not None:
            yield line

    going.add(task := asyncio.create_task(relay()))
    task.add_done_callback(going.discard)
    return StreamingResponse(body(), media_type="application/x-ndjson")


def line_of(event: dataflow.Event) -> str:
    value = summary(event.value) if event.kind == "end" else event.value if event.kind in ("emit", "pause") else None
    return json.dumps({"kind": event.kind, "node": event.node, "value": value}) + "\n"


def summary(run: dataflow.Run) -> dict[str, Any]:
    result = run.value if run.status == "done" else None
    return {"status": run.status, "stop_reason": run.stop_reason, "questions": run.questions, "result": result}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Go on with the runs whose process died; at the end, let those that are going pause or finish."""
    for info in dataflow.list_runs(STORE, status="interrupted") if os.path.exists(STORE) or "://" in STORE else ():
        try:
            await launch(resume=info.id, upgrade=True)
        except (dataflow.RunBusyError, dataflow.ResumeError) as error:  # Another server has it, or it fits no more.
            print(error, file=sys.stderr)
    yield
    await asyncio.gather(*going, return_exceptions=True)


app = FastAPI(lifespan=lifespan)


@app.exception_handler(dataflow.DataflowError)
async def refuse(request: Request, error: dataflow.DataflowError) -> JSONResponse:
    return JSONResponse({"error": str(error)}, STATUS_CODES.get(type(error), 422))


@app.post("/runs/{run_id}")
async def start(run_id: str, order: Order) -> StreamingResponse:
    budget = dataflow.Budget(steps=100, per="run")
    return await launch(order.topic, run_id=run_id, metadata={"user": order.user}, budget=budget)


@app.post("/runs/{run_id}/answers")
async def answer(run_id: str, answers: dict[str, str]) -> StreamingResponse:
    """Answers go by key, so one that is sent twice is refused. With none, a stopped run goes on."""
    return await launch(resume=run_id, answers=answers, upgrade=True)


@app.post("/runs/{run_id}/cancel")
def cancel(run_id: str) -> bool:
    return dataflow.cancel_run(run_id, store=STORE)


@app.get("/runs")
def runs(user: str) -> dict[str, str]:
    return {info.id: info.status for info in dataflow.list_runs(STORE, metadata={"user": user}, limit=100)}


@app.get("/runs/{run_id}")
def show(run_id: str) -> dict[str, Any]:
    return summary(dataflow.load_run(None, run_id, store=STORE))


@app.get("/runs/{run_id}/steps")
def steps(run_id: str) -> StreamingResponse:
    """Follow a run, whichever server has it."""
    visits = dataflow.watch_run(run_id, store=STORE)
    return StreamingResponse((json.dumps(visit.node) + "\n" for visit in visits), media_type="application/x-ndjson")


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000, log_level="warning")
