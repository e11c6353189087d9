"""A program on a terminal, as tmux shows it."""
import re
import shlex
import subprocess

from harness import need, wait_for


class Terminal:
    def __init__(self, folder):
        self.tmux = [need("tmux"), "-f", "/dev/null", "-S", f"{folder}/tmux"]

    def control(self, *arguments):
        return subprocess.run([*self.tmux, *arguments], text=True, capture_output=True).stdout

    def start(self, command, columns=100):
        self.control("new-session", "-d", f"-x{columns}", "-y60", "sh", "-c",
                     f'trap : INT; before=$(stty -g); {shlex.join(command)}; echo "status $?";'
                     ' [ "$(stty -g)" = "$before" ] && echo "as it was"; read _')

    @property
    def screen(self):
        return self.control("capture-pane", "-p").rstrip()

    def press(self, *keys):
        self.control("send-keys", *keys)

    def shows(self, pattern):
        return wait_for(lambda: re.search(pattern, self.screen), lambda: f"{pattern!r} in:\n{self.screen}")
