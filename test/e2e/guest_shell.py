"""A program under the real kernel, on a host that a script has set up, with a shell beside it."""

from harness import need, wait_for

# What the test writes to the file "do" is run beside the program.
SCRIPT = """PATH=$PATH:/usr/sbin
%s
while :; do [ ! -e do ] || { sh do >said 2>&1 || :; rm do; }; sleep 0.05; done </dev/null >/dev/null 2>&1 &
sh -c 'echo $$ >/run/program; exec "$@"' sh "$@" && status=0 || status=$?
%s
exit $status
"""


class GuestShell:
    def __init__(self, sim, folder):
        need("ip")
        self.sim, self.folder = sim, folder

    def start(self, cables, setup, command, afterwards=""):
        options = ["--linux", *(word for cable in cables for word in ("--port", cable.wire))]
        words = [str(word).replace("c0de:", "10000:") for word in command]
        return self.sim(options, ["sh", "-ec", SCRIPT % (setup, afterwards), "sh", *words], cwd=self.folder)

    def __call__(self, script, meanwhile=lambda: None):
        """Its output."""
        (self.folder / "next").write_text(script)
        (self.folder / "next").rename(self.folder / "do")
        wait_for(lambda: meanwhile() or not (self.folder / "do").exists(), script)
        return (self.folder / "said").read_text()
