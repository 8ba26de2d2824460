"""Finds the rights that a run is known to need before it starts, so that the user is asked first, and once."""

import re
from collections.abc import Iterable

from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import is_variable_name
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.hints import Hints
from skill_mcp_server.permissions.denial import DeniedError
from skill_mcp_server.permissions.rights import Host, Right, Unsandboxed, Variable
from skill_mcp_server.sandbox.policy import Sandbox, Unconfined
from skill_mcp_server.sandbox.selection import Choice

# Nobody reads a longer list. Whatever else a run needs is asked for when it is refused.
_MOST_DECLARED = 12
ALWAYS_SET = re.compile(r"HOME|PATH|TMPDIR|LANG|USER|(CLAUDE_)?SKILL_DIR|CLAUDE_(PLUGIN_ROOT|PLUGIN_DATA|PROJECT_DIR)")


def declared_rights(skill: Skill) -> list[Right]:
    """Returns the hosts and variables that the skill says it needs, as far as they can be asked for."""
    rights: list[Right] = [Host(host) for host in skill.meta.hosts if not HostRule.parse(host).is_link_local]
    for name in skill.meta.variables:
        if is_variable_name(name) and not ALWAYS_SET.fullmatch(name):
            rights.append(Variable(name))
    return rights


def likely_rights(skill: Skill, hints: Hints) -> list[Right]:
    """Returns the hosts and variables that the skill declares, and those that its code suggests."""
    rights = declared_rights(skill)
    if not skill.meta.hosts:
        rights += [Host(str(host)) for host in hints.hosts]
    rights += [Variable(name) for name in sorted(hints.secrets)]
    return list(dict.fromkeys(rights))


def lack_in_words(rights: Iterable[Right]) -> str:
    """Returns, for example, "no access to example.com and no variable KEY"."""
    parts = []
    for right in rights:
        if isinstance(right, Host):
            parts.append(f"no access to {right.value}")
        elif isinstance(right, Variable):
            parts.append(f"no variable {right.value}")
        else:
            parts.append("no network access")
    return " and ".join(parts)


def sandbox_for(context: RunContext, choice: Choice, *, code: str) -> Sandbox:
    """Returns what confines the run, or raises an error if the run has to wait for the user. `code` is its text."""
    sandbox = choice.sandbox
    if sandbox is None and choice.is_for_a_full_disk:
        raise Error(f"Nothing was run, because {choice.why_none()}")

    missing = [right for right in declared_rights(context.skill) if not context.grant.includes(right)]
    if context.written_by_model:  # Most of what a model writes for a skill has nothing to do with its service.
        missing = [right for right in missing if right.value.removeprefix("*.") in code]
    if sandbox is None or sandbox.name == Unconfined.name:
        missing = [right for right in missing if not isinstance(right, Host)]
    missing = missing[:_MOST_DECLARED]

    if sandbox is None and not context.grant.unsandboxed:
        evidence = f"Nothing was run, because {choice.why_none()}"
        denial = context.denial([Unsandboxed()], evidence=evidence, reason="No sandbox works on this computer.")
        if context.would_ask(denial):
            denial = context.denial([Unsandboxed(), *missing], evidence=evidence, reason=denial.reason)
        raise DeniedError(denial)

    if missing:
        evidence = f"Nothing was run yet, because the code has {lack_in_words(missing)}, which the skill requires."
        denial = context.denial(missing, evidence=evidence, reason="The skill says that it needs this.")
        if context.would_ask(denial):
            raise DeniedError(denial)
    return sandbox or Unconfined()
