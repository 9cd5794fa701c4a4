"""Python code as a syntax tree, without comments, docstrings, annotations and layout.

Unlike bytecode, that is the same in every version of Python.
"""

import ast
import contextlib
import functools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any

from libml.utils.files import digest

_NO_MEANING = "annotation", "returns", "type_comment", "kind"  # Fields of a syntax tree.


@functools.cache
def syntax_hash(text: bytes) -> str:
    """The hash of a whole module. One that is being edited may not parse, and counts as text."""
    with contextlib.suppress(SyntaxError):
        return digest(_plain(ast.parse(text)))[:16]
    return digest(text.hex())[:16]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@functools.cache
def function_syntax(code: CodeType) -> Any:
    """A function's syntax tree, as JSON.

    The bytecode has to do if there is no file, or if that has been edited since it was imported.
    """
    linecache.checkcache(code.co_filename)
    with contextlib.suppress(SyntaxError):
        text = "".join(linecache.getlines(code.co_filename))
        compiled, functions = _parsed(text, code.co_filename)
        if code in compiled:
            return [
                _plain([[a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)], node.body])
                for node in functions
                if [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
            ]
    return [
        [
            one.co_code.hex(),
            one.co_names,
            [repr(c) for c in one.co_consts if type(c) is not CodeType],
        ]
        for one in nested_code(code)
    ]


@functools.lru_cache(16)
def _parsed(text: str, file: str) -> tuple[set[CodeType], list[ast.FunctionDef | ast.Lambda]]:
    """A file's functions, compiled and as trees."""
    tree = ast.parse(text)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
    return set(nested_code(compile(tree, file, "exec", dont_inherit=True))), functions


def _plain(node: Any) -> Any:
    """A syntax tree as JSON. Empty fields are left out, since new versions of Python add some."""
    if isinstance(node, list):
        texts = (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant) for one in node)
        return [_plain(one) for one, docstring in zip(node, texts, strict=True) if not docstring]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {
        k: v for k, v in ast.iter_fields(node) if v not in (None, []) and k not in _NO_MEANING
    }
    return [type(node).__name__, {name: _plain(value) for name, value in fields.items()}]
