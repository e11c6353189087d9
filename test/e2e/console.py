"""Drives millrace-testpmd, or DPDK's, through its prompt."""
import os
import re

from harness import STRICT, installed, wait_for

PROMPT = "testpmd> "


def command_line(*arguments, lcores=2, eal=()):
    """The lcores share all CPUs, so that there can be any number of them."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    return [installed("millrace-testpmd"), f"--lcores=(0-{lcores - 1})@({cpus})", "--no-huge", *eal, "--", *arguments]


def wires(*names):
    return [*STRICT, *(word for name in names for word in ("--port", name))]


def numbers(label, text):
    return [int(number) for number in re.findall(rf"{label}:\s+(\d+)", text)]


class Console:
    def __init__(self, run):
        self.run = run
        self.greeting = run.wait_for_output(PROMPT)
        assert run.is_on_wanted_driver, self.greeting

    def ask(self, *lines):
        """What the commands print, without the prompts and the echoes."""
        answers = ""
        for line in lines:
            self.run.type(line)
            answers += self.run.wait_for_output(PROMPT).removesuffix(PROMPT).partition("\n")[2]
        return answers

    def xstats(self, port):
        found = re.findall(r"^(\w+): (\d+)$", self.ask(f"show port xstats {port}"), re.M)
        return {name: int(value) for name, value in found}

    def wait_for_count(self, port, name, least):
        wait_for(lambda: self.xstats(port)[name] >= least, lambda: f"{name} to reach {least} in {self.xstats(port)}")

    def quit(self):
        """Returns the card's report."""
        self.run.type("quit")
        return self.run.finish()
