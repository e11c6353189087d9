"""One line of the check."""

from dataclasses import dataclass

OK, NOTE, SLOW, STOP = "ok", "note", "slow", "stop"


@dataclass(frozen=True)
class Finding:
    level: str
    check: str
    text: str
    fix: str = ""
