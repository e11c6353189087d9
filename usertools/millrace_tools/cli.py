"""How the tools end and how they say what went wrong."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import NoReturn


class Failure(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def warn(message: str) -> None:
    print(f"{os.path.basename(sys.argv[0])}: {printable(message)}", file=sys.stderr)


def call(*command: str) -> None:
    """Runs a system command, which an ordinary PATH may lack."""
    environment = dict(os.environ, PATH=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    try:
        result = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}", "install it") from error
    if result.returncode != 0:
        raise Failure(f"{' '.join(command)} failed: {' '.join(result.stderr.split())}")


def run(main: Callable[[list[str]], int]) -> NoReturn:
    # As an exception, a request to end lets a change that is under way be rolled back.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (Failure, OSError) as error:
        warn(f"error: {error}")
        status = 1
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)
