"""Reading and writing sysfs. For a read, a missing file is an ordinary answer."""

from __future__ import annotations

import os
from pathlib import Path

from .cli import Failure


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    try:
        return int(read(path), 0)
    except ValueError:
        return None


def names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def link_name(path: Path) -> str | None:
    return os.path.basename(os.readlink(path)) if path.is_symlink() else None


def check_writable(path: Path) -> None:
    if not path.exists():
        raise Failure(f"{path} does not exist")
    if not os.access(path, os.W_OK):
        raise Failure(f"no right to write {path}", "run it as root, on the host")


def write(path: Path, text: str) -> None:
    """The kernel acts within the one write, and gives its verdict as that write's result."""
    try:
        file = os.open(path, os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(file, text.encode())
        finally:
            os.close(file)
    except OSError as error:
        raise Failure(f"the kernel refused '{text.strip()}' for {path}: {error.strerror}") from error
