"""Inspects a template by parsing alone. Compiling one already runs code, and is left to the evaluator's child."""

from contextlib import suppress
from itertools import islice

from jinja2 import Environment, TemplateSyntaxError, nodes

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError

_ENVIRONMENT = Environment(extensions=["jinja2.ext.loopcontrols"])
_ALWAYS_DEFINED = {"loop", "caller", "varargs", "kwargs", *_ENVIRONMENT.globals}


def parse_template(template: str, *, first_line: int = 1) -> nodes.Template:
    try:
        if _has_too_many_tokens(template):
            message = f"The template has more than the limit of {limits.TEMPLATE_TOKENS:,} tokens."
            raise FormatError(message, fix="Simplify it.", line=first_line)
        return _ENVIRONMENT.parse(template)
    except TemplateSyntaxError as error:
        raise FormatError(
            f"The template is invalid: {str(error.message).rstrip('.')}.",
            fix="Mend the tag, or put literal braces inside {% raw %} and {% endraw %}.",
            line=first_line + error.lineno - 1,
        ) from None
    except (RecursionError, ValueError, SyntaxError):
        message = "The template nests too deeply, or holds a huge number."
        raise FormatError(message, fix="Simplify it.", line=first_line) from None


def free_variables(template: str) -> dict[str, int]:
    """Returns the names that the template reads and never sets, each with its first line."""
    tree = parse_template(template)
    try:
        names = list(tree.find_all(nodes.Name))
        macros = list(tree.find_all(nodes.Macro))
    except RecursionError:  # It is too deep to compile as well, which rendering will report.
        return {}
    defined = _ALWAYS_DEFINED | {macro.name for macro in macros}
    for name in names:
        if name.ctx != "load":
            defined.add(name.name)
    first_lines = {}
    for name in reversed(names):  # An earlier use overwrites a later one.
        if name.name not in defined:
            first_lines[name.name] = name.lineno
    return first_lines


def members_of(template: str, variable: str, *, first_line: int) -> set[str]:
    """Returns the names that the template reads from `variable`, as `variable.name` or `variable["name"]`."""
    tree = parse_template(template, first_line=first_line)
    members = set()
    with suppress(RecursionError):  # It is too deep to compile as well, which rendering will report.
        for node in tree.find_all((nodes.Getattr, nodes.Getitem)):
            match node:
                case nodes.Getattr(node=nodes.Name(name=owner), attr=member) if owner == variable:
                    members.add(member)
                case nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const(value=key)) if owner == variable:
                    members.add(str(key))
    return members


def _has_too_many_tokens(template: str) -> bool:
    tokens_over_limit = islice(_ENVIRONMENT.lex(template), limits.TEMPLATE_TOKENS, None)
    return any(tokens_over_limit)
