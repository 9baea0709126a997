"""Take SIGTERM as Ctrl-C, so that a run that is shut down stops in good order and says how to go on."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Self


class Termination:
    """Heeds SIGTERM inside a `with`. While an event loop runs, `cancel` is to cancel its task."""

    def __init__(self) -> None:
        self.cancel: Callable[[], object] | None = None
        self.was_asked = False
        self._process = os.getpid()

    @property
    def exit_status(self) -> int:
        return 128 + (signal.SIGTERM if self.was_asked else signal.SIGINT)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # An operator has forked, and means to end its child.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        if self.was_asked:  # Some supervisors signal the process, and then its group.
            return
        self.was_asked = True
        if self.cancel is not None:
            self.cancel()
        elif callable(on_ctrl_c := signal.getsignal(signal.SIGINT)):
            on_ctrl_c(signal.SIGINT, frame)
        else:
            raise KeyboardInterrupt
