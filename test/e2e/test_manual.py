"""The README and the pages in doc/: their code compiles, their links lead somewhere, and no table repeats a row."""
import re
from collections import Counter

from applications import flags, run
from harness import TOP

PAGES = [TOP / "README.md", *sorted((TOP / "doc").glob("*.md"))]
# What the snippets take for granted.
SURROUNDINGS = """
extern int argc;
extern char** argv;
extern unsigned queue;
extern millrace::Eal eal;
extern millrace::PacketPool pool;
extern millrace::Devices devices;
extern millrace::Port port, left, right;
extern std::span<std::byte> buffers;
void use(const auto&...) {}
"""
INCLUDE = re.compile(r"^#include.*\n", re.MULTILINE)


def test_the_cpp_snippets_compile(tmp_path):
    snippets = [(page, code) for page in PAGES for code in re.findall(r"```cpp\n(.*?)```", page.read_text(), re.S)]
    assert len(snippets) > 5
    text = "#include <millrace/millrace.hpp>\n" + "".join(INCLUDE.findall("".join(code for _, code in snippets)))
    text += SURROUNDINGS
    for number, (page, code) in enumerate(snippets):
        text += f'#line 1 "{page.name}"\nvoid snippet{number}() {{\n{INCLUDE.sub("", code)}}}\n'
    (tmp_path / "snippets.cpp").write_text(text)
    run("c++", "-std=c++20", "-fsyntax-only", tmp_path / "snippets.cpp", *flags("millrace"))


def headings(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for name, heading in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not heading or heading in headings(target)), f"{page.name}: {name}#{heading}"


def test_no_table_describes_an_option_twice():
    for page in PAGES:
        for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
            options = Counter(re.findall(r"^\| (`-.*?) \| ", table, re.MULTILINE))
            assert [option for option, count in options.items() if count > 1] == [], page.name
