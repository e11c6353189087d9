"""What the installed headers promise, as libclang reads them: no comments, formatting, parameter names or bodies."""
import ctypes
import re
from collections import defaultdict
from pathlib import Path

from clang import cindex
from clang.cindex import AccessSpecifier, CursorKind as Kind, TokenKind

RECORDS = {Kind.STRUCT_DECL: "struct", Kind.CLASS_DECL: "class", Kind.UNION_DECL: "union",
           Kind.CLASS_TEMPLATE: "class", Kind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION: "class"}
FUNCTIONS = {Kind.FUNCTION_DECL, Kind.FUNCTION_TEMPLATE, Kind.CXX_METHOD, Kind.CONSTRUCTOR, Kind.DESTRUCTOR,
             Kind.CONVERSION_FUNCTION}
TEMPLATE_PARAMETERS = {Kind.TEMPLATE_TYPE_PARAMETER, Kind.TEMPLATE_NON_TYPE_PARAMETER}


def words(cursor):
    """None for what a macro declares, as libclang would give the text from the macro's definition on."""
    tokens = list(cursor.get_tokens())
    if not tokens or tokens[0].extent.start.offset != cursor.extent.start.offset:
        return []
    return [token.spelling for token in tokens if token.kind != TokenKind.COMMENT]


def joined(tokens):
    """With a space only between two words."""
    return re.sub(r"(?<!\w)\0|\0(?!\w)", "", "\0".join(tokens)).replace("\0", " ")


def initialiser(cursor):
    """What follows the name, if it gives a value."""
    tokens = words(cursor)
    if cursor.spelling in tokens:
        tokens = tokens[tokens.index(cursor.spelling) + 1:]
    start = next((place for place, token in enumerate(tokens) if token in ("=", "{")), len(tokens))
    return joined(tokens[start:])


def integer_value(cursor):
    library = cindex.conf.lib
    library.clang_Cursor_Evaluate.argtypes, library.clang_Cursor_Evaluate.restype = [cindex.Cursor], ctypes.c_void_p
    library.clang_EvalResult_getAsUnsigned.restype = ctypes.c_uint64
    result, integer = ctypes.c_void_p(library.clang_Cursor_Evaluate(cursor)), 1
    if result and library.clang_EvalResult_getKind(result) == integer:
        return library.clang_EvalResult_getAsUnsigned(result)


def spelt(type_):
    text = re.sub(r"\((unnamed|anonymous)[^()]* at [^()]*\)", "(unnamed)", type_.spelling)
    return re.sub(r"\b(millrace|std)::| (?=[*&(])", "", text)


def template_head(cursor):
    parameters = [joined(words(child)) for child in cursor.get_children() if child.kind in TEMPLATE_PARAMETERS]
    return f"<{', '.join(parameters)}>" if parameters else ""


def is_unnamed(cursor):
    return not re.fullmatch(r"\w+", cursor.spelling)


def is_called_within(record, function):
    if function.kind == Kind.CONSTRUCTOR:
        calls = (each.referenced for each in record.walk_preorder() if each.kind == Kind.CALL_EXPR)
        return any(callee is not None and callee == function for callee in calls)
    # By name, since a call in a template is not yet bound to a function.
    overloads = sum(child.spelling == function.spelling for child in record.get_children())
    return words(record).count(function.spelling) > overloads


class Headers:
    """facts[header] holds lines. An inner name has one only where inline code builds it into programs."""

    def __init__(self, include):
        self.include = include.resolve()
        self.facts = defaultdict(set)
        self.needed = set()  # the symbols that a program may need from the libraries,
        self.templates = set()  # and the members of templates that it may need instances of
        self.classes = set()
        root = self.include / "millrace"
        self._read(sorted(root.glob("*.hpp")), "c++", "-std=c++20")
        self._read(sorted([*root.glob("*.h"), *root.glob("dpdk/*.h")]), "c", "-std=gnu11", f"-I{root / 'dpdk'}")

    def _header(self, file):
        path = Path(file.name) if file else None
        return str(path.relative_to(self.include)) if path and path.is_relative_to(self.include / "millrace") else None

    def _read(self, headers, language, *options):
        source = "".join(f'#include "{header}"\n' for header in headers)
        unit = cindex.Index.create().parse("all", [f"-x{language}", f"-I{self.include}", *options], [("all", source)],
                                           cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD)
        errors = [str(each) for each in unit.diagnostics if each.severity >= cindex.Diagnostic.Error]
        assert not errors, "\n".join(errors)
        for header in headers:
            self.facts[str(header.relative_to(self.include))].add("header")
        known = {}
        for cursor in unit.cursor.get_children():
            file = cursor.location.file
            if (name := file and file.name) not in known:
                known[name] = self._header(file)
            if known[name]:
                self._declaration(self.facts[known[name]], cursor, "", "/detail/" in known[name])

    def _declaration(self, facts, cursor, scope, inner):
        kind, name = cursor.kind, scope + cursor.spelling
        private = cursor.access_specifier == AccessSpecifier.PRIVATE
        helper = kind == Kind.FUNCTION_DECL and name.startswith("millrace_") and cursor.is_definition()
        inner = inner or private or helper
        if kind == Kind.NAMESPACE or kind == Kind.UNEXPOSED_DECL and not cursor.spelling:  # the latter is extern "C"
            within = scope if name in (scope, "millrace") else name + "::"
            for child in cursor.get_children():
                self._declaration(facts, child, within, inner or cursor.spelling == "detail")
        elif kind in RECORDS:
            if cursor.is_definition() and not is_unnamed(cursor):
                self._record(facts, cursor, name, inner)
        elif kind in FUNCTIONS:
            self._note_symbol(cursor, name)
            if not inner:
                facts.add(self._function(cursor, name))
        elif kind == Kind.ENUM_DECL:
            self._enumeration(facts, cursor, scope)
        elif kind == Kind.VAR_DECL:
            if not cursor.is_definition() and cursor.get_definition() is None:
                self.needed.add(cursor.mangled_name)
            if not inner:
                value = integer_value(cursor)
                facts.add(f"{name}: {spelt(cursor.type)}{initialiser(cursor) if value is None else f'={value:#x}'}")
        elif kind in (Kind.TYPEDEF_DECL, Kind.TYPE_ALIAS_DECL) and not private:
            facts.add(f"type {name}={spelt(cursor.underlying_typedef_type)}")
            target = cursor.underlying_typedef_type.get_declaration()
            if target.kind in RECORDS and is_unnamed(target):
                self._record(facts, target, name, inner)
        elif inner:
            return
        elif kind == Kind.MACRO_DEFINITION:
            self._macro(facts, cursor)
        elif kind == Kind.INCLUSION_DIRECTIVE:
            if (header := self._header(cursor.get_included_file())) and "/detail/" not in header:
                facts.add(f"#include {cursor.spelling}")
        elif kind in (Kind.UNEXPOSED_DECL, Kind.TYPE_ALIAS_TEMPLATE_DECL, Kind.USING_DECLARATION):
            facts.add(f"{name}: {joined(words(cursor))}")  # such as concepts and variable templates
        elif kind == Kind.FRIEND_DECL:
            for child in cursor.get_children():
                if child.kind in FUNCTIONS:
                    self._declaration(facts, child, scope, inner)

    def _macro(self, facts, cursor):
        name, *body = cursor.get_tokens()
        if name.spelling.startswith("MILLRACE_") and name.spelling != "MILLRACE_DPDK":
            return
        tokens = words(cursor)[1:]
        if body and tokens[0] == "(" and body[0].extent.start.offset == name.extent.end.offset:
            parameters = [token for token in tokens[1:tokens.index(")")] if token != ","]
            facts.add(f"#define {name.spelling}({','.join(each if each == '...' else '_' for each in parameters)})")
        else:
            facts.add(f"#define {name.spelling} {joined(tokens)}".rstrip())

    def _enumeration(self, facts, cursor, scope):
        name = scope + cursor.spelling
        if not is_unnamed(cursor):
            facts.add(f"enum {name}: {spelt(cursor.enum_type)}")
        for child in cursor.get_children():
            if child.kind == Kind.ENUM_CONSTANT_DECL:
                facts.add(f"{name + '::' if cursor.is_scoped_enum() else scope}{child.spelling}={child.enum_value}")

    def _function(self, cursor, name):
        parameters = [child for child in cursor.get_children() if child.kind == Kind.PARM_DECL]
        defaults = [f" #{place + 1}{initialiser(each)}" for place, each in enumerate(parameters) if "=" in words(each)]
        tokens = words(cursor)
        head = tokens[:tokens.index("(")] if "(" in tokens else []
        marks = ["protected"] * (cursor.access_specifier == AccessSpecifier.PROTECTED)
        marks += ["static"] * cursor.is_static_method() + ["explicit"] * ("explicit" in head)
        marks += ["constexpr"] * ("constexpr" in head)
        marks += ["deleted"] * (cursor.availability == cindex.AvailabilityKind.NOT_AVAILABLE)
        return f"{name}{template_head(cursor)}: {' '.join([*marks, spelt(cursor.type)])}{''.join(defaults)}"

    def _note_symbol(self, cursor, name):
        if (cursor.get_definition() is not None or cursor.is_default_method() or cursor.is_pure_virtual_method()
                or cursor.availability == cindex.AvailabilityKind.NOT_AVAILABLE):
            return
        parent = cursor.semantic_parent
        if cursor.access_specifier == AccessSpecifier.PRIVATE and not is_called_within(parent, cursor):
            return
        if parent.kind == Kind.CLASS_TEMPLATE:
            self.templates.add(name)
        else:
            self.needed.add(cursor.mangled_name)

    def _record(self, facts, cursor, name, inner):
        self.classes.add(name)
        children = list(cursor.get_children())
        bases = [spelt(child.type) for child in children if child.kind == Kind.CXX_BASE_SPECIFIER]
        virtuals = [child for child in children if child.kind in FUNCTIONS and child.is_virtual_method()]
        is_template = bool(template_head(cursor)) or cursor.type.get_size() < 0  # or inside one
        fields = list(self._fields(cursor, is_template, 0, "", inner))
        # With these counts, a field that fits into padding is a change and not an addition.
        shape = [f"{cursor.type.get_size()} bytes aligned to {cursor.type.get_align()}"] * (not is_template)
        shape += [f"{len(fields)} fields", *(f"base {base}" for base in bases)]
        shape += [f"{len(virtuals)} virtual"] * bool(virtuals)
        facts.add(f"{RECORDS[cursor.kind]} {name}{template_head(cursor)}: {', '.join(shape)}")
        facts.update(f"{name}.{field}" for field in fields)
        facts.update(f"{name} virtual {place}: {each.spelling} {spelt(each.type)}"
                     for place, each in enumerate(virtuals))
        for child in children:
            self._declaration(facts, child, name + "::", inner)

    def _fields(self, record, is_template, start, path, inner):
        """Those of unnamed members too. A private field's name may change."""
        members = record.get_children() if is_template else record.type.get_fields()
        for place, field in enumerate(member for member in members if member.kind == Kind.FIELD_DECL):
            hidden = inner or field.access_specifier == AccessSpecifier.PRIVATE
            bit = start + field.get_field_offsetof()
            type_ = field.type.get_declaration()
            if type_.kind in RECORDS and is_unnamed(type_):
                yield from self._fields(type_, is_template, bit, path + field.spelling + "." * bool(field.spelling),
                                        hidden)
                continue
            where = "" if is_template else f" @{bit // 8}"
            if field.is_bitfield():
                where += f".{bit % 8}:{field.get_bitfield_width()}"
            name = f"({place})" if hidden else field.spelling
            yield f"{path}{name}{where}: {spelt(field.type)}{'' if hidden else initialiser(field)}"
