"""Runs the real program, and passes its output on."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import subprocess

from .wrapper import STDERR, STDOUT, Wrapper

_LONGEST_LINE = 1 << 20
_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def streams_are_one() -> bool:
    return os.path.sameopenfile(STDOUT, STDERR)


def show(text: str, stream: int = STDOUT) -> None:
    data = text.encode(errors="surrogateescape")
    while data:
        try:
            data = data[os.write(stream, data) :]
        except BlockingIOError:  # Node leaves a pipe that it shares in this mode
            select.select([], [stream], [])


def run(argv: list[str], wrapper: Wrapper) -> int:
    """With one destination there is one pipe, which keeps the order, and counts as stdout."""
    stderr = subprocess.STDOUT if streams_are_one() else subprocess.PIPE
    # Other descriptors stay open for make's job server.
    child = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=stderr, close_fds=False)
    for number in _SIGNALS:
        signal.signal(number, lambda received, _: child.send_signal(received))
    sources = ((child.stdout, STDOUT), (child.stderr, STDERR))
    pipes = [_Pipe(source.fileno(), stream, wrapper) for source, stream in sources if source]

    # The end of the output may never come: a test can leave a server that holds the pipes.
    ended = False
    while not ended and any(pipe.open for pipe in pipes):
        select.select([pipe.descriptor for pipe in pipes if pipe.open], [], [], 0.05)
        ended = child.poll() is not None
        # So the wrapper has all that was said on stderr before a line of stdout.
        for pipe in pipes:
            pipe.fill()
        for pipe in reversed(pipes):
            pipe.deliver()
    for pipe in pipes:
        pipe.deliver_rest()
    return child.wait()


class _Pipe:
    def __init__(self, descriptor: int, stream: int, wrapper: Wrapper) -> None:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_NONBLOCK)
        self.descriptor = descriptor
        self.open = True
        self._stream = stream
        self._wrapper = wrapper
        self._pending = b""

    def fill(self) -> None:
        try:
            chunk = os.read(self.descriptor, _LONGEST_LINE)
        except BlockingIOError:
            return
        self.open = bool(chunk)
        self._pending += chunk

    def deliver(self) -> None:
        *lines, self._pending = self._pending.split(b"\n")
        for line in lines:
            self._send(line + b"\n")
        if self._pending.endswith(self._wrapper.prompt) or len(self._pending) > _LONGEST_LINE:
            self.deliver_rest()

    def deliver_rest(self) -> None:
        if self._pending:
            self._send(self._pending)
        self._pending = b""

    def _send(self, data: bytes) -> None:
        line = data.decode(errors="surrogateescape")
        try:
            self._wrapper.read(line, self._stream)
        except Exception:  # a line that is not understood must not break the check
            show(line, self._stream)
