"""Runs in the sandbox: starts a service, says how that went in one line of JSON, and lives for as long as it does.

Arguments: the command, and the most seconds to wait for it to listen.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time

PR_SET_CHILD_SUBREAPER = 36
SETTLED_AFTER = 1.2  # a script may start its server, and then fill it


def table(name: str) -> list[list[str]]:
    try:
        with open(f"/proc/net/{name}", errors="replace") as lines:
            return [line.split() for line in lines][1:]
    except OSError:
        return []


def listening() -> set[str]:
    ports = {row[9] for row in table("tcp") + table("tcp6") if row[3] == "0A"}
    return ports | {row[6] for row in table("unix") if row[3] == "00010000"}


def descendants() -> set[int]:
    parents = {}
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        with contextlib.suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as stat:
            parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
    family = [os.getpid()]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return set(family)


def has_ended() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return True
    return False


def wait_until_ready(sockets_before: set[str], patience: float) -> str:
    started = changed = time.monotonic()
    last = None
    while not has_ended():
        now = time.monotonic()
        sockets = listening() - sockets_before
        state = (sockets, descendants())
        if state != last:
            last = state
            changed = now
        if sockets and now > min(changed + SETTLED_AFTER, started + patience):
            return "listening"
        if now > started + patience:
            return "silent"
        time.sleep(0.05)
    return "ended"


def main(command: str, patience: str) -> None:
    if sys.platform == "linux":  # a server that goes into the background stays ours, and so is spared
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    sockets_before = listening()
    with tempfile.TemporaryFile() as log:
        shell = shutil.which("bash") or "/bin/sh"
        subprocess.Popen([shell, "-c", command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        state = wait_until_ready(sockets_before, float(patience))
        output = os.pread(log.fileno(), 2000, max(0, log.tell() - 2000)).decode(errors="replace")
    print(json.dumps({"state": state, "output": output}), flush=True)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
