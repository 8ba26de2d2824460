"""What can be learnt about a template by parsing alone. Compiling it already runs code, and is left to the child."""

from contextlib import suppress
from itertools import islice

from jinja2 import Environment, TemplateSyntaxError, nodes

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import FormatError

_ENVIRONMENT = Environment(extensions=["jinja2.ext.loopcontrols"])
_ALWAYS_DEFINED = {"loop", "caller", "varargs", "kwargs", *_ENVIRONMENT.globals}


def parse_template(template: str, *, first_line: int = 1) -> nodes.Template:
    try:
        if next(islice(_ENVIRONMENT.lex(template), limits.TEMPLATE_TOKENS, None), None):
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
    """The names that the template reads and never sets, each with its first line."""
    tree = parse_template(template)
    try:
        names = list(tree.find_all(nodes.Name))
        defined = _ALWAYS_DEFINED | {macro.name for macro in tree.find_all(nodes.Macro)}
    except RecursionError:  # Too deep to compile as well, which rendering will report.
        return {}
    defined |= {name.name for name in names if name.ctx != "load"}
    return {name.name: name.lineno for name in reversed(names) if name.name not in defined}


def members_of(template: str, variable: str, *, first_line: int) -> set[str]:
    """The names that the template reads from `variable`, as `variable.name` or `variable["name"]`."""
    found = set()
    with suppress(RecursionError):  # As in `free_variables`.
        for node in parse_template(template, first_line=first_line).find_all((nodes.Getattr, nodes.Getitem)):
            assert isinstance(node, nodes.Getattr | nodes.Getitem)
            if isinstance(node.node, nodes.Name) and node.node.name == variable:
                if isinstance(node, nodes.Getattr):
                    found.add(node.attr)
                elif isinstance(node.arg, nodes.Const):
                    found.add(str(node.arg.value))
    return found
