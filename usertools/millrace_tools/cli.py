"""How the tools read their options, how they end, and how they say what went wrong."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import Any, NoReturn


class Failure(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)


class StoreOnce(argparse.Action):
    earlier: Any = None

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if option_string and self.earlier not in (None, values):
            raise argparse.ArgumentError(self, f"given more than once, as '{self.earlier}' and '{values}'; keep one")
        self.earlier = values
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """argparse keeps the last of a repeated option, and ignores a failure to print the help. This does neither."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, StoreOnce)

    def print_help(self, file: Any = None) -> None:
        print(self.format_help(), end="", file=file, flush=True)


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


def fail(error: Exception) -> NoReturn:
    try:
        print(end="", flush=True)
    except OSError as lost:
        warn(f"error: {error}" if isinstance(error, Failure) else f"error: cannot write the output: {lost.strerror}")
        os._exit(1)  # Python would try again on its way out
    warn(f"error: {error}")
    sys.exit(1)


def run(main: Callable[[list[str]], int]) -> NoReturn:
    # As an exception, a request to end lets a change that is under way be rolled back.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if sys.stdout is None:
            raise Failure("standard output is closed", "send it to /dev/null instead")
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except (Failure, OSError) as error:
        fail(error)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    sys.exit(status)
