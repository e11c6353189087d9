"""The prompt, completion and top, as tmux shows them."""
from console import command_line
from harness import installed


def start(terminal, *arguments):
    terminal.start([installed("millrace-sim"), "--", *command_line("-i", *arguments)])
    terminal.shows("testpmd>$")


def test_completion_history_and_editing(terminal):
    start(terminal)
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
    start(terminal, "--stats-period=0.2")
    terminal.press("set bu")
    terminal.shows(r"testpmd> set bu\n(.*\n)+ +#+\ntestpmd> set bu$")
    terminal.press("C-c")
    terminal.shows(r"Bye\.\.\.\nstatus 0\nas it was")


def test_top_shows_rates_load_and_drops(terminal):
    start(terminal, "--forward-mode=txonly", "--portlist=0", "--rxd=64", "-a")
    terminal.press("top 0.2", "Enter")
    terminal.shows(r"port 0 tx 0 +\[#+\] +[1-9][\d.]* .pps")
    terminal.shows(r"port 1 tx 0 +\[ +\] +0\.00 pps")
    terminal.shows(r"lcore 1 +\[#+ *\] +[\d.]+% busy")
    terminal.shows(r"port 1  rx_missed_errors .*pps +[1-9]\d* in all")
    terminal.press("q")
    terminal.shows(r"testpmd> top 0.2\ntestpmd>$")
    terminal.press("quit", "Enter")
    terminal.shows(r"Bye\.\.\.\nstatus 0\nas it was")
