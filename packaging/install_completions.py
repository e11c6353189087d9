"""Run by "meson install": writes a bash completion for each program, from its --help.

Usage: install_completions.py BINDIR DATADIR
"""
import os
import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = [f"millrace-{name}" for name in "bench capture devbind dump gen hugepages sim testpmd top".split()]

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
    programs, data = (Path(os.environ["MESON_INSTALL_DESTDIR_PREFIX"], each) for each in sys.argv[1:])
    folder = data / "bash-completion/completions"
    folder.mkdir(parents=True, exist_ok=True)
    for program in PROGRAMS:
        if not (programs / program).exists():
            continue
        help_text = subprocess.run([program, "--help"], executable=programs / program, check=True, text=True,
                                   stdout=subprocess.PIPE, env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}).stdout
        (folder / program).write_text(completion(program, help_text))


if __name__ == "__main__":
    main()
