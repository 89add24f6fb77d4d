"""Fields' descriptions, from the docstrings under them.

pydantic can collect these itself, but as each class is defined: that takes a third of a
function's cold start, and seconds where there is bytecode alone. Only schemas need them.
"""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise

from hpcplane.model.base import Input


def descriptions(model: type) -> dict[str, str]:
    """By field. One that is declared again without a docstring has none."""
    declared: dict[str, str] = {}
    for ancestor in reversed(model.__mro__):
        if issubclass(ancestor, Input):
            declared |= _classes(ancestor.__module__).get(ancestor.__name__, {})
    return {name: text for name, text in declared.items() if text}


@cache
def _classes(module: str) -> dict[str, dict[str, str]]:
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: _fields(node) for node in tree.body if isinstance(node, ast.ClassDef)}


def _fields(definition: ast.ClassDef) -> dict[str, str]:
    found = {}
    for statement, following in pairwise([*definition.body, None]):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
            case ast.AnnAssign(ast.Name(name)), _:
                found[name] = ""
    return found
