"""Writes libmillrace's version script, which exports what the public headers declare and hides all else.

Usage: list_exports.py NM SOURCE-ROOT ARCHIVE...
"""
import re
import subprocess
import sys
from pathlib import Path

# A program has its own copy of whatever is inline, so of the weak symbols it needs only these.
WEAK_AND_NEEDED = r"millrace::flow::Masked<.*>::parse\(|(typeinfo|typeinfo name) for millrace::(Error|flow::RuleError)$"
# Private members that no inline code calls.
PRIVATE = r"millrace::(Devices::entry\(|Port::((slot|queue_driver|recheck_links)\(|Port\(std::unique_ptr))"


def public_text(root: Path) -> str:
    """The public headers, and the detail headers that they include, without comments."""
    folders = [*root.glob("lib/*/include"), root / "drivers/include"]
    headers = {str(path.relative_to(folder)): path for folder in folders for path in folder.rglob("*.hpp")}
    wanted = [name for name in headers if "/detail/" not in name]
    texts: dict[str, str] = {}
    while wanted:
        name = wanted.pop()
        if name not in texts:
            texts[name] = re.sub(r"//(?! namespace).*", "", headers[name].read_text())
            wanted += re.findall(r"#include <(millrace/\S+\.hpp)>", texts[name])
    return "\n".join(texts.values())


def symbols(nm: str, archives: list[str], *options: str) -> list[tuple[str, str]]:
    """The kind and the name of each."""
    command = [nm, "--defined-only", "--extern-only", "--no-sort", *options, *archives]
    listing = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return re.findall(r"^[0-9a-f]+ (\w) (.*)$", listing, re.MULTILINE)


def is_needed(kind: str, demangled: str) -> bool:
    return bool(re.match(WEAK_AND_NEEDED, demangled)) if kind in "WV" else not re.match(PRIVATE, demangled)


def is_public(demangled: str, scopes: set[str], names: set[str], in_detail: str) -> bool:
    plain = re.sub(r"^(typeinfo name|typeinfo) for |\[abi:\w+\]", "", demangled)
    plain = re.sub(r"\boperator\b.*", "operator", plain)
    while (shorter := re.sub(r"<[^<>]*>", "", plain)) != plain:
        plain = shorter
    # A template's symbol has its return type in front.
    *outer, name = plain.split("(")[0].split()[-1].split("::")
    if not outer:
        return name.startswith("millrace_") and name in names
    if outer == ["millrace", "detail"] and not re.search(rf"\b{re.escape(name)}\b", in_detail):
        return False
    return outer[0] == "millrace" and scopes.issuperset(outer) and (name.lstrip("~") in names | scopes)


def main() -> None:
    nm, root, *archives = sys.argv[1:]
    text = public_text(Path(root))
    # A class that is only named there, such as Port::State, is no public scope.
    scopes = set(re.findall(r"\b(?:class|struct)\s+(?:alignas\(\w+\)\s+)?(\w+)[^;{(>]*(?:>\s*)?\{", text))
    scopes.update(part for name in re.findall(r"\bnamespace\s+([\w:]+)\s*\{", text) for part in name.split("::"))
    names = {"operator", *re.findall(r"\b(\w+)\s*\(", text), *re.findall(r"\bextern\b[^;{]*?(\w+)(?: __attr|;)", text)}
    detail_block = r"namespace (?:millrace::)?detail \{(?!\nclass \w+;\n\})(.*?)// namespace"
    in_detail = "".join(re.findall(detail_block, text, re.DOTALL))
    pairs = zip(symbols(nm, archives), symbols(nm, archives, "--demangle"), strict=True)
    exported = sorted({symbol for (kind, symbol), (_, demangled) in pairs if "millrace" in symbol
                       and is_needed(kind, demangled) and is_public(demangled, scopes, names, in_detail)})
    print("MILLRACE_1 {\n    global:", *(f"        {symbol};" for symbol in exported), sep="\n")
    print("    local:\n        *;\n};")


if __name__ == "__main__":
    main()
