"""Finds the commands in shell code. It reads by pattern, and so may find a few too many."""

import re

HEREDOC = re.compile(
    r"""<<-?[ \t]*\\?["']?(\w+)["']?[^\n]*+(?P<body>\n(?:.*?(?:\n[ \t]*\1$)|.*))""", re.DOTALL | re.MULTILINE
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_COMMAND = re.compile(
    r"(?:^|[;&|({!]|\b(?:if|then|do|else|elif|while|exec|sudo|time|nohup|xargs|which|command -v) )[ \t]*+"
    r"(?:\w++=[^\s(]*+ )*+(?=([A-Za-z0-9][\w.+-]*+)(?:[\s;)]|$))",
    re.MULTILINE,
)
_FUNCTION = re.compile(r"\bfunction ([\w-]++)|(?<![\w-])([\w-]++) ?\(\)")
_BUILT_IN = frozenset(
    """
    alias break case cd command continue declare do done echo elif else esac eval exec exit export false fi for function
    getopts hash if in jobs kill let local mapfile popd printf pushd pwd read readarray readonly return select set shift
    shopt source test then time trap true type ulimit umask unset until wait while disown
    """.split()
)


def commands_in(text: str) -> set[str]:
    """Returns the names of the programs that the code starts through the PATH."""
    code = _COMMENT.sub("", HEREDOC.sub(lambda heredoc: heredoc[0].removesuffix(heredoc["body"]), text))
    functions = {"".join(spellings) for spellings in _FUNCTION.findall(code)}
    return {name for name in _COMMAND.findall(code) if not name.isdigit()} - functions - _BUILT_IN
