"""Notice Ctrl-C in a sync run, even where the code that it lands in swallows it."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from dataflow.runtime.engines.sync_engine import Engine
from dataflow.runtime.executor.context import CURRENT


@contextmanager
def stopping_on_ctrl_c(engine: Engine) -> Iterator[None]:
    """As `asyncio.run` does, this leaves a handler of the program's own alone."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    is_pressed = False

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal is_pressed
        is_pressed = True
        if (current := CURRENT.get(None)) is not None:
            current[0].interrupt(current[1])
        engine.stop()
        raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, handle)
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if is_pressed:
        raise KeyboardInterrupt
