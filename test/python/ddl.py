"""Arrow schemas from text such as `id bigint not null, tags array<string>, at struct<x: double>`."""

import re

import pyarrow as pa

TOKEN = re.compile(r"`(?:[^`]|``)*`|\w+|\S")
PRIMITIVES = {
    name: kind
    for names, kind in [
        ("boolean", pa.bool_()),
        ("tinyint byte", pa.int8()),
        ("smallint short", pa.int16()),
        ("int integer", pa.int32()),
        ("bigint long", pa.int64()),
        ("float", pa.float32()),
        ("double", pa.float64()),
        ("string", pa.string()),
        ("binary", pa.binary()),
        ("uuid", pa.uuid()),
        ("date", pa.date32()),
        ("time", pa.time64("us")),
        ("timestamp", pa.timestamp("us", "UTC")),
        ("timestamp_ntz", pa.timestamp("us")),
        ("timestamp_ns", pa.timestamp("ns", "UTC")),
        ("timestamp_ntz_ns", pa.timestamp("ns")),
        ("void", pa.null()),
    ]
    for name in names.split()
}


def schema(text):
    parser = Parser(text)
    fields = parser.fields()
    if parser.tokens:
        raise ValueError(f"unexpected {parser.tokens[0]!r} in {text!r}")
    return pa.schema(fields)


class Parser:
    def __init__(self, text):
        self.tokens = TOKEN.findall(text)

    def accept(self, word):
        found = bool(self.tokens) and self.tokens[0].lower() == word
        if found:
            self.tokens.pop(0)
        return found

    def expect(self, word):
        if not self.accept(word):
            raise ValueError(f"expected {word!r} before {' '.join(self.tokens)!r}")

    def fields(self):
        fields = [self.field()]
        while self.accept(","):
            fields.append(self.field())
        return fields

    def field(self):
        name = self.tokens.pop(0)
        if name.startswith("`"):
            name = name[1:-1].replace("``", "`")
        self.accept(":")
        kind = self.type()
        required = self.accept("not")
        if required:
            self.expect("null")
        return pa.field(name, kind, nullable=not required)

    def arguments(self, brackets, parse):
        self.expect(brackets[0])
        values = [parse()]
        while self.accept(","):
            values.append(parse())
        self.expect(brackets[1])
        return values

    def number(self):
        return int(self.tokens.pop(0))

    def type(self):
        match self.tokens.pop(0).lower():
            case "decimal":
                return pa.decimal128(*self.arguments("()", self.number))
            case "fixed":
                return pa.binary(*self.arguments("()", self.number))
            case "array":
                return pa.list_(*self.arguments("<>", self.type))
            case "map":
                return pa.map_(*self.arguments("<>", self.type))
            case "struct":
                return pa.struct(self.arguments("<>", self.field))
            case name:
                return PRIMITIVES[name]
