"""Prints lowered IR for MLIR to parse, several times faster than xDSL's own printer.

The output is the generic form. Lowering shares attribute objects between ops, so the text of each
is made once. Values are numbered, and locations are aliases at the end.
"""

from collections import defaultdict
from io import StringIO
from itertools import count

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.printer import Printer

from phobos_dialects.tile import position

_ESCAPES = [chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\{b:02X}" for b in range(256)]


def _quoted(text: str) -> str:
    return f'"{"".join(map(_ESCAPES.__getitem__, text.encode(errors="replace")))}"'


class _Writer:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.aliases: dict[tuple[str, int, int], str] = {}
        self._stream = StringIO()
        self._printer = Printer(self._stream, print_generic_format=True)
        self._names: defaultdict[SSAValue | Block, int] = defaultdict(count().__next__)
        self._texts: dict[int, str] = {}
        self._locations: dict[int, str] = {}
        self._tables: dict[tuple[object, ...], str] = {}

    def text(self, attribute: Attribute) -> str:
        text = self._texts.get(id(attribute))
        if text is None:
            text = self._texts[id(attribute)] = self._spell(attribute)
        return text

    def _spell(self, attribute: Attribute) -> str:
        if type(attribute) is StringAttr:
            return _quoted(attribute.data)
        if type(attribute) is IntegerAttr:
            return f"{attribute.value.data} : {self.text(attribute.type)}"
        start = self._stream.tell()
        self._printer.print_attribute(attribute)
        self._stream.seek(start)
        return self._stream.read()

    def location(self, op: Operation) -> str:
        text = self._locations.get(id(op.location))
        if text is None:
            where = position(op.location)
            alias = where and self.aliases.setdefault(where, f"#loc{len(self.aliases)}")
            text = self._locations[id(op.location)] = f" loc({alias or 'unknown'})\n"
        return text

    def table(self, entries: dict[str, Attribute]) -> str:
        key = (*entries, *map(id, entries.values()))
        text = self._tables.get(key)
        if text is None:
            pairs = (f'"{name}" = {self.text(value)}' for name, value in entries.items())
            text = self._tables[key] = f"{{{', '.join(pairs)}}}"
        return text

    def op(self, op: Operation) -> None:
        write, names, text = self.parts.append, self._names, self.text
        operands, results = op.operands[:], op.results[:]
        if results:
            write(f"{', '.join([f'%{names[value]}' for value in results])} = ")
        write(f'"{op.name}"({", ".join([f"%{names[value]}" for value in operands])})')
        if op.successor_uses:
            write(f"[{', '.join(f'^b{names[block]}' for block in op.successors)}]")
        if op.properties:
            write(f" <{self.table(op.properties)}>")
        for index, region in enumerate(op.regions):
            write(", {" if index else " ({")
            for block in region.blocks:
                arguments = (f"%{names[a]}: {text(a.type)} loc(unknown)" for a in block.args)
                write(f"\n^b{names[block]}({', '.join(arguments)}):\n")
                for inner in block.ops:
                    self.op(inner)
            write("})" if index == len(op.regions) - 1 else "}")
        if op.attributes:
            write(f" {self.table(op.attributes)}")
        inputs = ", ".join([text(value.type) for value in operands])
        outputs = ", ".join([text(value.type) for value in results])
        write(f" : ({inputs}) -> ({outputs}){self.location(op)}")


def generic_text(module: Operation) -> str:
    writer = _Writer()
    writer.op(module)
    for (file, line, column), alias in writer.aliases.items():
        writer.parts.append(f"{alias} = loc({_quoted(file)}:{line}:{column})\n")
    return "".join(writer.parts)
