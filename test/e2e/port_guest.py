"""A guest takes longer to boot than a port test to run, so tests that leave the card as it was take turns in one."""
import json
import shlex
import subprocess
import tempfile
import threading
from pathlib import Path

from harness import DEADLINE

# What an agent that has died leaves unread is passed over.
TURNS = """
while read -r word line; do
    test "$word" = run || continue
    for name in sim0 sim1; do ip link set $name mtu 1500; done
    echo started
    eval "$line" 2>log
    printf 'null\\nstatus %s\\n' $?
done; true"""
idle = {}


class Guest:
    def __init__(self, launcher):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        with open(self.folder / "errors", "w") as errors:
            self.process = subprocess.Popen(
                [*launcher[:-1], "--report", "report", "--", "sh", "-c", TURNS],
                cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)

    def errors(self):
        return (self.folder / "errors").read_text()

    def close(self):
        with self.temporary:
            self.process.communicate(timeout=DEADLINE)
            assert self.process.returncode == 0, self.errors()
            assert json.loads((self.folder / "report").read_text())["objects_alive"] == {}


class Turn:
    """One run of the agent, with as much of Popen as a Rig uses."""

    def __init__(self, launcher, agent):
        self.launcher, self.returncode = tuple(launcher), None
        self.guest = idle.pop(self.launcher, None) or Guest(launcher)
        self.log = self.guest.folder / "log"
        self.stdin, self.stdout = self, self.guest.process.stdout
        self.write(f"run {shlex.join(map(str, agent))}\n".encode())
        assert self.stdout.readline() == b"started\n", self.guest.errors()

    def write(self, data):
        self.guest.process.stdin.write(data)
        self.guest.process.stdin.flush()

    def close(self):
        self.write(b"\n")

    def wait(self, timeout=DEADLINE):
        watchdog = threading.Timer(timeout, self.guest.process.terminate)
        watchdog.start()
        while self.returncode is None and (line := self.stdout.readline()):
            if line.startswith(b"status "):
                self.returncode = int(line.split()[1])
        watchdog.cancel()
        assert self.returncode is not None, f"the agent did not end: {self.guest.errors()}"
        return self.returncode

    def end(self, reusable):
        if reusable and not self.guest.errors():
            idle[self.launcher] = self.guest
        else:
            self.guest.close()


def close_all():
    while idle:
        idle.popitem()[1].close()
