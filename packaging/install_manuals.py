"""Run by "meson install": writes a manual page and a bash completion for each program, from its --help.

Usage: install_manuals.py VERSION BINDIR MANDIR DATADIR
"""
import os
import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = {
    "millrace-bench": "race Millrace against DPDK for the CPU cost of a packet",
    "millrace-capture": "record packets from a ConnectX card",
    "millrace-devbind": "show, check and change the kernel driver of a PCI device",
    "millrace-hugepages": "show and reserve huge pages",
    "millrace-sim": "run a program on a simulated ConnectX card",
    "millrace-testpmd": "forward, send and count packets",
}

COMPLETION = """\
_{function}() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} options='{before}' i
    for ((i = 1; i < COMP_CWORD; i++)); do
        [[ ${{COMP_WORDS[i]}} == -- ]] || continue
        {after}
    done
    [[ $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W "$options" -- "$word")
}}
complete -o default -F _{function} {program}
"""


def escaped(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def manual(program: str, version: str, help_text: str) -> str:
    usage, _, rest = help_text.partition("\n\n")
    lines = [f'.TH {program.upper()} 1 "" "Millrace {version}"', ".SH NAME", f"{program} \\- {PROGRAMS[program]}",
             ".SH SYNOPSIS", escaped(" ".join(usage.split()[1:])), ".SH DESCRIPTION"]
    in_entry = False
    for line in rest.splitlines():
        if re.fullmatch(r"\S[^:]*:", line):
            lines.append(".SS " + escaped(line[:-1]))
        elif re.match(r"  \S", line):
            term, _, meaning = line.strip().partition("  ")
            lines += [".TP", f"\\fB{escaped(term)}\\fR", *([escaped(meaning.strip())] if meaning else [])]
        elif line.startswith(" ") and in_entry:
            lines.append(escaped(line.strip()))
        else:
            lines += [".PP", escaped(line)] if in_entry else [escaped(line) if line else ".PP"]
        in_entry = line.startswith(" ")
    others = ", ".join(f"\\fB{other}\\fR(1)" for other in PROGRAMS if other != program)
    return "\n".join([*lines, ".SH SEE ALSO", others, ""])


def options_in(text: str) -> str:
    terms = " ".join(re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE))
    return " ".join(re.findall(r"(?<!\S)--?[A-Za-z][\w-]*", terms))


def completion(program: str, help_text: str) -> str:
    before, *own = re.split(r"^\S.*after --:$|\nUsage:", help_text, maxsplit=1, flags=re.MULTILINE)
    after = f"options='{options_in(''.join(own))}'"
    if "-- COMMAND" in help_text:
        after = "declare -F _command_offset >/dev/null && _command_offset $((i + 1))\n        return"
    return COMPLETION.format(function=program.replace("-", "_"), program=program, before=options_in(before),
                             after=after)


def main() -> None:
    version = sys.argv[1]
    programs, manuals, data = (Path(os.environ["MESON_INSTALL_DESTDIR_PREFIX"], each) for each in sys.argv[2:])
    for program in PROGRAMS:
        if not (programs / program).exists():
            continue
        help_text = subprocess.run([program, "--help"], executable=programs / program, check=True, text=True,
                                   stdout=subprocess.PIPE, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}).stdout
        for path, text in [(manuals / "man1" / f"{program}.1", manual(program, version, help_text)),
                           (data / "bash-completion/completions" / program, completion(program, help_text))]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


if __name__ == "__main__":
    main()
