"""Prints lowered IR for MLIR to parse, several times faster than xDSL's own printer.

The output is the generic form. Lowering shares attribute objects between ops, so the text of each
is made once. Values are numbered, and locations are aliases at the end.
"""

from io import StringIO

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr, UnitAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.printer import Printer

from phobos_dialects.tile import position


class _Writer:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self.locations: dict[int, str] = {}
        self.aliases: dict[tuple[str, int, int], str] = {}
        self._names: dict[SSAValue | Block, str] = {}
        self._texts: dict[int, str] = {}

    def text(self, attribute: Attribute) -> str:
        text = self._texts.get(id(attribute))
        if text is None:
            stream = StringIO()
            Printer(stream, print_generic_format=True).print_attribute(attribute)
            text = self._texts[id(attribute)] = stream.getvalue()
        return text

    def name(self, item: SSAValue | Block) -> str:
        name = self._names.get(item)
        if name is None:
            sigil = "^b" if isinstance(item, Block) else "%"
            name = self._names[item] = f"{sigil}{len(self._names)}"
        return name

    def location(self, op: Operation) -> str:
        text = self.locations.get(id(op.location))
        if text is None:
            where = position(op.location)
            alias = where and self.aliases.setdefault(where, f"#loc{len(self.aliases)}")
            text = self.locations[id(op.location)] = f" loc({alias or 'unknown'})\n"
        return text

    def entries(self, table: dict[str, Attribute]) -> str:
        return ", ".join(
            [
                f'"{key}"' if isinstance(value, UnitAttr) else f'"{key}" = {self.text(value)}'
                for key, value in table.items()
            ]
        )

    def op(self, op: Operation) -> None:
        write, name, text = self.parts.append, self.name, self.text
        operands, results = tuple(op.operands), tuple(op.results)
        if results:
            write(f"{', '.join(map(name, results))} = ")
        write(f'"{op.name}"({", ".join(map(name, operands))})')
        if op.successors:
            write(f"[{', '.join(map(name, op.successors))}]")
        if op.properties:
            write(f" <{{{self.entries(op.properties)}}}>")
        for index, region in enumerate(op.regions):
            write(", {" if index else " ({")
            for block in region.blocks:
                arguments = ", ".join(f"{name(a)}: {text(a.type)} loc(unknown)" for a in block.args)
                write(f"\n{name(block)}({arguments}):\n")
                for inner in block.ops:
                    self.op(inner)
            write("})" if index == len(op.regions) - 1 else "}")
        if op.attributes:
            write(f" {{{self.entries(op.attributes)}}}")
        inputs = ", ".join([text(operand.type) for operand in operands])
        outputs = ", ".join([text(result.type) for result in results])
        write(f" : ({inputs}) -> ({outputs}){self.location(op)}")


def generic_text(module: Operation) -> str:
    writer = _Writer()
    writer.op(module)
    for (file, line, column), alias in writer.aliases.items():
        location = FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
        writer.parts.append(f"{alias} = {location}\n")
    return "".join(writer.parts)
