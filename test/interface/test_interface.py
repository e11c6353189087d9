"""The installed headers and libraries against record.txt; and what counts as a break."""
import platform
import re

import pytest
import record
from harness import PREFIX

pytest.importorskip("clang.cindex", reason="needs python3-clang-14")
from headers import Headers  # noqa: E402


@pytest.fixture(scope="module")
def installed():
    return Headers(PREFIX / "include")


@pytest.fixture(scope="module")
def now(installed):
    if platform.machine() != "x86_64":
        pytest.skip("the record holds the layouts of x86-64")
    return record.describe(PREFIX, installed)


def test_nothing_recorded_has_changed_or_gone(now):
    if complaint := record.breaks(record.read(), now):
        pytest.fail(complaint, pytrace=False)


def test_every_addition_is_recorded(now):
    if added := now - record.read():
        pytest.fail(f"{record.listed(added, '+')}If these are meant to be public, run {record.UPDATE}", pytrace=False)


def demangled(symbols):
    """This also makes one of a constructor's several symbols."""
    return set(record.output_of("c++filt", input="\n".join(symbols)).splitlines())


def test_the_libraries_export_what_the_headers_need_and_no_more(installed):
    exported = demangled(each.split("@")[0] for name in record.LIBRARIES for each in record.exports(PREFIX, name))
    needed = demangled(installed.needed)
    assert needed - exported == set(), "declared, but in no library"

    def of_a_public_class(symbol):
        name = re.sub(r"<.*?>|\(.*|millrace::", "", symbol)
        return name in installed.templates or re.sub(r"^typeinfo (name )?for ", "", name) in installed.classes
    inner = {symbol for symbol in exported - needed if not of_a_public_class(symbol)}
    assert inner == set(), "no program can need these: hide them in packaging/list_exports.py"


SAMPLE = {"sample.hpp": """
#pragma once
#include <millrace/other.hpp>
#include <millrace/detail/slot.hpp>
namespace millrace {
inline constexpr unsigned most = 1U << 4;
enum class Mode : char { slow, fast };
using Id = unsigned;
struct Config { long size = 8; char kind; int low : 3; int high : 5; };
class Reader {
public:
    Reader(int depth);
    virtual int read(int count = 1) noexcept;
    virtual void close();
    int peek() const { return cursor_; }
private:
    void helper(int);
    int cursor_;
};
template <typename T, int N = 2> struct Pair { T get(int place); };
}
""", "other.hpp": "", "lone.hpp": "", "detail/slot.hpp": """
namespace millrace::detail { struct Slot { int count; }; inline int inner() { return 1; } }
""", "dpdk/rte_sample.h": """
#define RTE_LIMIT (32 + 1)
#define RTE_TWICE(value) ((value) * 2)
struct rte_thing { union { int word; struct { short lo, hi; } half; }; };
int rte_open(const char* name);
#define MILLRACE_MAKE(name) typedef struct { int n; } name##_t; static inline int name(int to) { int x = to; return x; }
MILLRACE_MAKE(rte_counter)
"""}


def sample(folder, before="", after=""):
    """A header whose name is `before` is left out."""
    assert not before or before in SAMPLE or "".join(SAMPLE.values()).count(before) == 1
    for name, text in SAMPLE.items():
        path = folder / "millrace" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name != before:
            path.write_text(text.replace(before, after) if before else text)
    return {(header, line) for header, lines in Headers(folder).facts.items() for line in lines}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return sample(tmp_path_factory.mktemp("original"))


@pytest.mark.parametrize("before, after", [
    ("lone.hpp", ""), ("#include <millrace/other.hpp>", ""), ("<< 4", "<< 5"), ("slow, fast", "fast, slow"),
    (": char", ": int"), ("Id = unsigned", "Id = long"), ("size = 8", "size = 9"), ("char kind;", "char sort;"),
    ("high : 5;", "high : 5; char in_padding;"), ("low : 3", "low : 4"), ("struct Config", "struct alignas(64) Config"),
    ("Reader(int", "explicit Reader(int"), ("(int depth)", "(int depth) = delete"), ("count = 1", "count = 2"),
    ("count = 1", "count"), (" noexcept", ""), ("void close();", "void close(); virtual void more();"),
    ("peek() const", "peek()"), ("int peek()", "private: int peek()"), ("int cursor_;", "char cursor_;"),
    ("N = 2", "N = 3"), ("T get(int", "T get(long"), ("{ int count; }", "{ long count; }"), ("32 + 1", "32 + 2"),
    ("TWICE(value)", "TWICE(value, more)"), ("lo, hi", "hi, lo"), ("const char*", "char*"),
    ("{ int n; }", "{ long n; }"), ("int rte_open(const char* name);", "")])
def test_a_break_is_seen(original, tmp_path, before, after):
    assert "this breaks programs" in record.breaks(original, sample(tmp_path, before, after))


@pytest.mark.parametrize("before, after", [
    ("slow, fast", "slow, fast, faster"), ("Reader(int depth);", "Reader(int depth); Reader(); int tell();"),
    ("using Id", "struct New {}; using Id"), ("#define RTE_LIMIT", "#define RTE_NEW\n#define RTE_LIMIT")])
def test_an_addition_is_no_break(original, tmp_path, before, after):
    assert sample(tmp_path, before, after) > original


@pytest.mark.parametrize("before, after", [
    ("size = 8;", "size\n  =/* bytes */8 ; // why\n"), ("(32 + 1)", "( 32+1 ) /* why */"), ("1U << 4", "16"),
    ("(int count", "(int most"), ("const char* name", "char const *path"), ("return cursor_", "return -cursor_"),
    ("helper(int)", "assistant(long)"), ("inner()", "renamed()"), ("(value) ((value) * 2)", "(x) (2 * (x))"),
    ("{ int count; }", "{ int total; }"), ("int x = to; return x;", "return to;")])
def test_the_rest_leaves_the_record_alone(original, tmp_path, before, after):
    assert sample(tmp_path, before, after) == original
