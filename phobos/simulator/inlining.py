"""Replaces calls to the module's own functions with their bodies, so that a kernel has no stack."""

import re
from collections.abc import Mapping
from dataclasses import replace

from phobos.simulator.syntax import Function, Scope, Statement, UnsupportedError, Variable

_CALL = re.compile(r"(?:\(([^)]*)\),)?([\w$%]+)(?:,\(([^)]*)\))?")
_DEEPEST_CALL = 32
_MOST_STATEMENTS = 1 << 18
_RETURN = "return.label"  # No PTX label has a dot.


def inline(kernel: Function, functions: Mapping[str, Function]) -> Function:
    if not functions:
        return kernel
    statements: list[Statement] = []
    _inlined_size(kernel, functions, {}, 0)
    _expand(kernel, None, functions, statements, 0)
    return replace(kernel, statements=statements)


def _inlined_size(
    function: Function, functions: Mapping[str, Function], sizes: dict[str, int], depth: int
) -> int:
    """Counts first, so that calls which double at each level are refused before they are copied."""
    size = len(function.statements)
    for statement in function.statements:
        if depth <= _DEEPEST_CALL and (call := _resolve(statement, functions)):
            callee = call[0]
            if callee.name not in sizes:
                sizes[callee.name] = _inlined_size(callee, functions, sizes, depth + 1)
            size += sizes[callee.name]
    if depth > _DEEPEST_CALL or size > len(function.statements) + _MOST_STATEMENTS:
        raise UnsupportedError(f"the calls in `{function.name}` are recursive, or too many")
    return size


def _expand(
    function: Function,
    arguments: list[Variable] | None,
    functions: Mapping[str, Function],
    out: list[Statement],
    depth: int,
) -> None:
    """Append a copy of `function`, whose parameters become other names for `arguments`."""
    if depth > _DEEPEST_CALL:
        raise UnsupportedError(f"calls to `{function.name}` nest more than {_DEEPEST_CALL} deep")
    outer = replace(function.scope, labels={})
    if arguments is not None:
        outer.variables = dict(zip(function.scope.variables, arguments, strict=True))
    copies = {function.scope: outer}
    positions = []
    for statement in function.statements:
        positions.append(len(out))
        statement = replace(statement, scope=_copy(statement.scope, copies))
        if statement.opcode.partition(".")[0] == "ret" and depth:
            out.append(replace(statement, opcode="bra", operands=_RETURN))
        elif call := _resolve(statement, functions):
            _expand(*call, functions, out, depth + 1)
        else:
            out.append(statement)
    positions.append(len(out))
    for original, copy in copies.items():
        copy.labels = {label: positions[at] for label, at in original.labels.items()}
    outer.labels[_RETURN] = len(out)


def _copy(scope: Scope, copies: dict[Scope, Scope]) -> Scope:
    """Each copy of a function needs its own scopes, to have its own registers and labels."""
    if scope not in copies:
        for original in reversed(list(scope.outwards())):
            if original not in copies and original.parent in copies:
                copies[original] = replace(original, parent=copies[original.parent])
    return copies[scope]


def _resolve(
    call: Statement, functions: Mapping[str, Function]
) -> tuple[Function, list[Variable]] | None:
    """The callee and its results and arguments; None leaves the statement to the decoder."""
    if call.opcode.partition(".")[0] != "call":
        return None
    found = _CALL.fullmatch("".join(call.operands.split()))
    if call.guard or not found or not (callee := functions.get(found[2])):
        return None
    names = list(filter(None, f"{found[1] or ''},{found[3] or ''}".split(",")))
    arguments = [variable for name in names if (variable := call.scope.variable(name))]
    return (callee, arguments) if len(names) == len(arguments) == len(callee.parameters) else None
