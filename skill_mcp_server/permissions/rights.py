"""Lists the rights that a skill can be granted. ARCHITECTURE.md says how to add one."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.core.destinations import Destination, HostRule
from skill_mcp_server.permissions.secret_files import is_programs_own


@dataclass(frozen=True)
class Right:
    """Is one thing that a skill may be allowed, such as the network or one variable."""

    value: str = ""
    """The host, variable, folder, tool or package. A right that is only on or off has none."""

    key: ClassVar[str]
    """Its key in a skill's table of the config file."""
    flag: ClassVar[str]
    """Its flag of the `grant` command."""
    action: ClassVar[str]
    """What it allows, in words that complete "The skill wants to". The value follows them."""

    @property
    def warning(self) -> str:
        """Returns what a person should know before they allow it, if there is anything."""
        return ""


class Network(Right):
    """Lets the skill's code use the network."""

    key, flag = "net", "--net"
    action = "use the whole network"

    @property
    def warning(self) -> str:
        return "That is every site, and also the programs on this computer and the devices on your local network."


class Host(Right):
    """Lets the skill's code reach one host, or all below one name, through the proxy."""

    key, flag = "hosts", "--host"
    action = "connect to"

    @property
    def warning(self) -> str:
        destination = Destination(HostRule.parse(self.value).host, 0)
        if destination.host.startswith("*."):
            return "The * stands for any name."
        if destination.is_this_machine:
            return "That is on this computer."
        if destination.address and not destination.address.is_global:
            return "That is on your local network."
        return ""


class Variable(Right):
    """Gives the skill's code an environment variable."""

    key, flag = "env", "--env"
    action = "use a key or setting called"


class PersonalVariable(Right):
    """Gives the skill's code a variable whose value each caller types for themselves."""

    key, flag = "personal_env", "--personal-env"
    action = "use each caller's own key called"


class ReadFolder(Right):
    """Lets the skill's code read a folder."""

    key, flag = "read", "--read"
    action = "read your files at"

    @property
    def warning(self) -> str:
        return "Programs keep their settings and logins there." if is_programs_own(Path(self.value)) else ""


class WriteFolder(Right):
    """Lets the skill's code change a folder."""

    key, flag = "write", "--write"
    action = "read, change and delete your files at"


class ToolGlob(Right):
    """Lets a workflow or a delegated skill call the upstream tools that match a glob."""

    key, flag = "tools", "--tool"
    action = "call the tool"


class Package(Right):
    """Installs a package for the skill."""

    key, flag = "packages", "--package"
    action = "use the package"


class ModelCode(Right):
    """Extends the skill's network, variables and freedom from the sandbox to code that a model writes for it."""

    key, flag = "code", "--code"
    action = "share its permissions with code that the AI model writes for it"


class WritableCopy(Right):
    """Runs the skill from a private copy that it may change."""

    key, flag = "writable", "--writable"
    action = "change a private copy of its own files"


class Unsandboxed(Right):
    """Lets the skill's code run where no sandbox works. Where one does, this changes nothing."""

    key, flag = "unsandboxed", "--unsandboxed"
    action = "run without a sandbox"

    @property
    def warning(self) -> str:
        return (
            "It can then do all that you can: read, change and delete any of your files, see your keys, and use the "
            "network. Allow this only if you trust the skill as you would a program that you install."
        )


RIGHTS = (
    Network,
    Host,
    Variable,
    PersonalVariable,
    ReadFolder,
    WriteFolder,
    ToolGlob,
    Package,
    ModelCode,
    WritableCopy,
    Unsandboxed,
)
RIGHTS_BY_KEY: dict[str, type[Right]] = {kind.key: kind for kind in RIGHTS}


def rights_in(table: SkillTable) -> list[Right]:
    """Returns the rights that a table of the config file holds."""
    rights: list[Right] = []
    for kind in RIGHTS:
        held = getattr(table, kind.key)
        if held is True:
            rights.append(kind())
        elif held:
            rights += [kind(str(value)) for value in held]
    return rights
