"""The prompt, completion and top, as tmux shows them."""
import re
import shlex
import subprocess

import pytest

from console import command_line
from harness import installed, need, wait_for


class Terminal:
    def __init__(self, folder):
        self.tmux = [need("tmux"), "-f", "/dev/null", "-S", f"{folder}/tmux"]

    def control(self, *arguments):
        return subprocess.run([*self.tmux, *arguments], text=True, capture_output=True).stdout

    def start(self, *arguments):
        command = shlex.join([installed("millrace-sim"), "--", *command_line("-i", *arguments)])
        self.control("new-session", "-d", "-x100", "-y60", "sh", "-c",
                     f'trap : INT; before=$(stty -g); {command}; echo "status $?";'
                     ' [ "$(stty -g)" = "$before" ] && echo "as it was"; read _')
        self.shows("testpmd>$")

    @property
    def screen(self):
        return self.control("capture-pane", "-p").rstrip()

    def press(self, *keys):
        self.control("send-keys", *keys)

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen), lambda: f"{pattern!r} in:\n{self.screen}")


@pytest.fixture
def terminal(runtime_folder):
    made = Terminal(runtime_folder)
    yield made
    made.control("kill-server")


def test_completion_history_and_editing(terminal):
    terminal.start()
    terminal.press("sh", "Tab", "po", "Tab", "s", "Tab")
    terminal.shows(r"stats  summary\ntestpmd> show port s$")
    terminal.press("u", "Tab", "Tab")
    terminal.shows(r"<port>  all\n  show port summary <ports>: .*\ntestpmd> show port summary$")
    terminal.press("a", "Tab", "Enter")
    terminal.shows(r"available ports: 2(\n.*){3}\ntestpmd>$")
    terminal.press("set burst 8", "Enter")
    terminal.shows(r"set to 8\ntestpmd>$")
    terminal.press("Up", "Up", "Down", "Left", "4", "Enter")
    terminal.shows(r"set to 48\ntestpmd>$")
    terminal.press("strat", "Enter")
    terminal.shows("did you mean start")
    terminal.press("C-d")
    terminal.shows(r"Bye\.\.\.\nstatus 0\nas it was")


def test_a_half_typed_line_outlasts_the_statistics_and_ctrl_c_ends(terminal):
    terminal.start("--stats-period=0.2")
    terminal.press("set bu")
    terminal.shows(r"testpmd> set bu\n(.*\n)+ +#+\ntestpmd> set bu$")
    terminal.press("C-c")
    terminal.shows(r"Bye\.\.\.\nstatus 0\nas it was")


def test_top_shows_rates_load_and_drops(terminal):
    terminal.start("--forward-mode=txonly", "--portlist=0", "--rxd=64", "-a")
    terminal.press("top 0.2", "Enter")
    terminal.shows(r"port 0 tx 0 +\[#+\] +[1-9][\d.]* .pps")
    terminal.shows(r"port 1 tx 0 +\[ +\] +0\.00 pps")
    terminal.shows(r"lcore 1 +\[#+ *\] +[\d.]+% busy")
    terminal.shows(r"port 1  rx_missed_errors .*pps +[1-9]\d* in all")
    terminal.press("q")
    terminal.shows(r"testpmd> top 0.2\ntestpmd>$")
    terminal.press("quit", "Enter")
    terminal.shows(r"Bye\.\.\.\nstatus 0\nas it was")
