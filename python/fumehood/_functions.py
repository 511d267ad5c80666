"""AutoGen's `functions` as the text of a helper module. They are read and parsed here, and never run."""

import ast
import copy
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from autogen_core.code_executor import Alias, FunctionWithRequirements, FunctionWithRequirementsStr, Import

Function: TypeAlias = "FunctionWithRequirements[Any, ...] | FunctionWithRequirementsStr | Callable[..., Any] | str"


def module_source(functions: Sequence[Function]) -> str:
    imports = [_statement(it) for function in functions for it in getattr(function, "global_imports", ())]
    # An annotation may name what only the host has imported.
    parts = ["from __future__ import annotations", *dict.fromkeys(imports), *map(_source, functions)]
    return "\n\n".join(parts) + "\n"


def stubs(functions: Sequence[Function]) -> str:
    """Each function's heading and docstring."""
    found = []
    for function in functions:
        for node in ast.parse(_source(function)).body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                stub = copy.copy(node)
                stub.body = [*node.body[: ast.get_docstring(node) is not None], ast.Expr(ast.Constant(...))]
                found.append(ast.unparse(stub))
    return "\n\n".join(found)


def _source(function: Function) -> str:
    try:
        if isinstance(function, FunctionWithRequirementsStr | str):
            text = textwrap.dedent(function if isinstance(function, str) else function.func)
            ast.parse(text)
            return text
        text = inspect.getsource(function.func if isinstance(function, FunctionWithRequirements) else function)
        # Dedenting a nested function would change its strings.
        node = ast.parse(f"if True:\n{text}" if text[0].isspace() else text).body[0]
    except (OSError, TypeError, SyntaxError) as error:
        raise ValueError(f"cannot take the source of one of `functions`: {error}") from error
    node = node.body[0] if isinstance(node, ast.If) else node
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        raise ValueError("each of `functions` must be made with `def`, not `lambda`")
    del node.decorator_list[:1]  # As in AutoGen, the outermost is taken for `with_requirements`.
    return ast.unparse(node)


def _statement(wanted: Import) -> str:
    def name(it: str | Alias) -> str:
        return it if isinstance(it, str) else f"{it.name} as {it.alias}"

    if isinstance(wanted, str | Alias):
        return f"import {name(wanted)}"
    return f"from {wanted.module} import {', '.join(map(name, wanted.imports))}"
