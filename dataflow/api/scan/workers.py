"""Share a scan among processes.

Workers are fresh interpreters on pipes, and not those of `multiprocessing`: forking is unsafe once there are
threads, and spawning runs the caller's script again. They start isolated, so that no file under the current
folder can stand in for a module that they import.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from dataflow.analysis.report import FileError
from dataflow.api.scan.garbage_collection import collecting_seldom
from dataflow.api.scan.scanner import Scanner
from dataflow.api.scan.version import PACKAGE_FOLDER

# A call of one of the scanner's methods. Its first argument is a path.
Arguments = tuple[Any, ...]

_BOOTSTRAP = """
import importlib.util, sys
sys.path += [folder for folder in sys.argv[3:] if folder not in sys.path]
spec = importlib.util.spec_from_file_location("dataflow", sys.argv[1])
sys.modules["dataflow"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["dataflow"])
from dataflow.api.scan.workers import serve
serve(float(sys.argv[2]))
"""
_BROKEN = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class Workers:
    """Scanners in other processes. One that dies costs only the file that killed it."""

    def __init__(self, count: int, stand_in: Scanner) -> None:
        self._stand_in = stand_in
        self._all = [_Worker(1 / count) for _ in range(count)]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._all:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count)

    def map(self, method: str, calls: list[Arguments], batch: int) -> Iterator[Any]:
        """Yield the result of each call, in order."""
        batches = [calls[start : start + batch] for start in range(0, len(calls), batch)]
        futures = [self._threads.submit(self._run, method, calls) for calls in batches]
        for calls, future in zip(batches, futures, strict=True):
            results = future.result()
            # Where no process can be started, as in a frozen program, this one does the work.
            yield from [getattr(self._stand_in, method)(*call) for call in calls] if results is None else results

    def prepare(self, method: str, *arguments: Any) -> None:
        """Have every worker, and any that takes its place, make this call before its next."""
        request = pickle.dumps((method, [arguments]))
        for worker in self._all:
            worker.preparation.append(request)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._all:
            worker.close()
        self._threads.shutdown()
        for worker in self._all:
            worker.stop()

    def _run(self, method: str, calls: list[Arguments]) -> list[Any] | None:
        worker = self._idle.get()
        try:
            return worker.run(method, calls)
        finally:
            self._idle.put(worker)


class _Worker:
    def __init__(self, share: float) -> None:
        self.preparation: list[bytes] = []
        self._share = share
        self._process: subprocess.Popen[bytes] | None = None
        self._prepared = 0
        self._usable = bool(sys.executable) and not getattr(sys, "frozen", False)

    def run(self, method: str, calls: list[Arguments]) -> list[Any] | None:
        """Return the results of the calls, or None if no process can be had."""
        if not self._ready():
            return None
        try:
            return self._ask(pickle.dumps((method, calls)))
        except _BROKEN:
            status = self.stop()
        if len(calls) == 1:
            return [FileError(calls[0][0], f"could not be checked: the process that read it died (status {status})")]
        parts = [self.run(method, [call]) for call in calls]
        return None if None in parts else [part[0] for part in parts if part]

    def close(self) -> None:
        """End the process, from any thread, and start no other."""
        self._usable = False
        if process := self._process:
            process.kill()

    def stop(self) -> int | None:
        """End the process, and return its exit status."""
        process, self._process, self._prepared = self._process, None, 0
        if process is None:
            return None
        with suppress(OSError), process:
            process.kill()
        return process.wait()

    def _ready(self) -> bool:
        try:
            if self._usable and self._process is None:
                self._process = self._start()
                self._ask(pickle.dumps(("", [])))
            while self._usable and self._prepared < len(self.preparation):
                self._ask(self.preparation[self._prepared])
                self._prepared += 1
        except _BROKEN:
            self._usable = False
        return self._usable

    def _start(self) -> subprocess.Popen[bytes]:
        folders = [folder for folder in sys.path if os.path.isabs(folder) and folder != os.getcwd()]
        flags = ["-I", "-X", f"utf8={sys.flags.utf8_mode}", *["-B"] * sys.dont_write_bytecode]
        package = os.path.join(PACKAGE_FOLDER, "__init__.py")
        command = [sys.executable, *flags, "-c", _BOOTSTRAP, package, str(self._share), *folders]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def _ask(self, request: bytes) -> list[Any]:
        assert self._process and self._process.stdin and self._process.stdout
        self._process.stdin.write(request)
        self._process.stdin.flush()
        results: list[Any] = pickle.load(self._process.stdout)
        return results


@collecting_seldom()
def serve(share: float) -> None:
    """Answer requests from standard input until it closes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may get among the replies.
    scanner = Scanner(share)
    while True:
        try:
            method, calls = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        pickle.dump([getattr(scanner, method)(*call) for call in calls], replies)
        replies.flush()
