"""Holds all the rights that one skill has in one call, and narrows and widens them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skill_mcp_server.core.destinations import HostRule, shared_rules
from skill_mcp_server.core.paths import inside
from skill_mcp_server.permissions.rights import (
    Host,
    ModelCode,
    Network,
    PersonalVariable,
    ReadFolder,
    Right,
    ToolGlob,
    Unsandboxed,
    Variable,
    WritableCopy,
    WriteFolder,
)


@dataclass(frozen=True, kw_only=True)
class Grant:
    """Holds all the rights that one skill has in one call."""

    net: bool = False
    hosts: tuple[HostRule, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    """The names of its variables, each with its value."""
    passes_on: tuple[str, ...] = ()
    """Further names, without values. A skill that it calls may use its own variables of these names."""
    personal_env: tuple[str, ...] = ()
    """The names of the variables that each caller gives. Those that this caller has given are in `env` too."""
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    code: bool = False
    writable: bool = False
    unsandboxed: bool = False
    packages: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()

    @property
    def variables(self) -> dict[str, str]:
        return dict(self.env)

    @property
    def folders(self) -> tuple[Path, ...]:
        """Returns every folder that it may read, which includes those that it may change."""
        return tuple(dict.fromkeys(self.read + self.write))

    @property
    def kept_from_model_code(self) -> tuple[Right, ...]:
        """Returns those of its rights that a model's code gets only with `code`."""
        rights: list[Right] = [Network()] if self.net else [Host(str(rule)) for rule in self.hosts]
        rights += [Variable(name) for name in self.variables]
        if self.unsandboxed:
            rights.append(Unsandboxed())
        return tuple(dict.fromkeys(rights))

    @property
    def missing_keys(self) -> list[str]:
        """Returns the names of the personal keys that the caller has not given."""
        return [name for name in dict.fromkeys(self.personal_env) if name not in self.variables]

    def with_keys(self, keys: Mapping[str, str]) -> "Grant":
        """Returns this grant with the caller's own keys. A shared value never stands in for one."""
        variables = {name: value for name, value in self.env if name not in self.personal_env}
        variables |= {name: keys[name] for name in self.personal_env if name in keys}
        return replace(self, env=tuple(sorted(variables.items())))

    def includes(self, right: Right) -> bool:
        """Says whether this grant has one of the rights that are kept from a model's code."""
        match right:
            case Host():
                return self.net or any(rule.covers(HostRule.parse(right.value)) for rule in self.hosts)
            case Variable():
                return right.value in self.variables or right.value in self.personal_env
            case Network():
                return self.net
            case _:
                return isinstance(right, Unsandboxed) and self.unsandboxed

    def within(self, outer: "Grant") -> "Grant":
        """Returns what is left of this grant in a call that is made by a skill with the grant `outer`."""
        passed_on = (*outer.variables, *outer.passes_on, *outer.personal_env)
        return replace(
            self,
            net=self.net and outer.net,
            hosts=self._hosts_within(outer),
            env=tuple((name, value) for name, value in self.env if name in passed_on),
            personal_env=tuple(name for name in self.personal_env if name in passed_on),
            read=_overlap(self.folders, outer.folders),
            write=_overlap(self.write, outer.write),
            code=self.code and outer.code,
            writable=self.writable and outer.writable,
            unsandboxed=self.unsandboxed and outer.unsandboxed,
        )

    def extended(self, rights: Sequence[Right], variables: Mapping[str, str]) -> "Grant":
        """Returns this grant with more rights, and the values of their variables."""

        def values(kind: type[Right]) -> list[str]:
            return [right.value for right in rights if isinstance(right, kind)]

        return replace(
            self,
            net=self.net or Network() in rights,
            hosts=(*self.hosts, *map(HostRule.parse, values(Host))),
            env=tuple(sorted((self.variables | dict(variables)).items())),
            passes_on=(*self.passes_on, *values(Variable)),
            personal_env=(*self.personal_env, *values(PersonalVariable)),
            read=(*self.read, *map(Path, values(ReadFolder))),
            write=(*self.write, *map(Path, values(WriteFolder))),
            code=self.code or ModelCode() in rights,
            writable=self.writable or WritableCopy() in rights,
            unsandboxed=self.unsandboxed or Unsandboxed() in rights,
            tools=(*self.tools, *values(ToolGlob)),
        )

    def _hosts_within(self, outer: "Grant") -> tuple[HostRule, ...]:
        """The whole network includes every host."""
        if outer.net:
            return self.hosts
        return outer.hosts if self.net else shared_rules(self.hosts, outer.hosts)

    def for_model_code(self) -> "Grant":
        """Returns the grant for code that a model wrote, which keeps more than folders only with `code`."""
        return self if self.code else replace(self, net=False, hosts=(), env=(), personal_env=(), unsandboxed=False)


def is_kept_from_model_code(right: Right) -> bool:
    return isinstance(right, Network | Host | Variable | Unsandboxed)


def _overlap(first: tuple[Path, ...], second: tuple[Path, ...]) -> tuple[Path, ...]:
    """Returns the folders that lie in both sets."""
    shared = []
    for one in first:
        for other in second:
            if inside(one, other):
                shared.append(one)
            elif inside(other, one):
                shared.append(other)
    return tuple(dict.fromkeys(shared))
