"""Lists the rights that a skill can be granted. ARCHITECTURE.md says how to add one."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Right:
    """Is one thing that a skill may be allowed, such as the network or one variable."""

    value: str = ""
    """The host, variable, folder, tool or package. A right that is only on or off has none."""

    key: ClassVar[str]
    """Its key in a skill's table of the config file."""
    flag: ClassVar[str]
    """Its flag of the `grant` command."""


class Network(Right):
    """Lets the skill's code use the network."""

    key, flag = "net", "--net"


class Host(Right):
    """Lets the skill's code reach one host, or all below one name, through the proxy."""

    key, flag = "hosts", "--host"


class Variable(Right):
    """Gives the skill's code an environment variable."""

    key, flag = "env", "--env"


class ReadFolder(Right):
    """Lets the skill's code read a folder."""

    key, flag = "read", "--read"


class WriteFolder(Right):
    """Lets the skill's code change a folder."""

    key, flag = "write", "--write"


class ToolGlob(Right):
    """Lets a workflow or a delegated skill call the upstream tools that match a glob."""

    key, flag = "tools", "--tool"


class Package(Right):
    """Installs a package for the skill."""

    key, flag = "packages", "--package"


class ModelCode(Right):
    """Extends the skill's network and variables to code that a model writes for it."""

    key, flag = "code", "--code"


class WritableCopy(Right):
    """Runs the skill from a private copy that it may change."""

    key, flag = "writable", "--writable"


RIGHTS = (Network, Host, Variable, ReadFolder, WriteFolder, ToolGlob, Package, ModelCode, WritableCopy)
