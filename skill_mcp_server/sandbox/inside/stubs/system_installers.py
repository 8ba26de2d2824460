"""Stands in for brew, apt-get and sudo. What they are asked to install comes from the server's table of programs."""

from .programs import ask_server, become, fail, find, without_options

_INSTALLING = ("install", "reinstall")
_NOTHING_TO_DO = ("update", "upgrade", "tap", "clean", "cleanup", "autoremove", "link")
_WITH_A_VALUE = ("-o", "-t", "-u", "-g")


def run(name: str, arguments: list[str], *, stubs: str) -> None:
    subcommand, *packages = without_options(arguments, with_a_value=_WITH_A_VALUE) or [""]
    if subcommand in _INSTALLING:
        for package in packages:
            # Homebrew writes tap/name@version, and apt name=version.
            bare_name = package.rpartition("/")[2].partition("@")[0].partition("=")[0]
            print(ask_server(f"packages/{bare_name}"), flush=True)
    elif subcommand not in _NOTHING_TO_DO:
        program = find(name, skipping=stubs)
        if program is None:
            fail(f"Here {name} can only install.", exit_code=1)
        become([program, *arguments])


def without_sudo(arguments: list[str]) -> list[str]:
    """Returns the command by itself. It gets no further rights."""
    while arguments and arguments[0].startswith("-"):
        arguments = arguments[2:] if arguments[0] in _WITH_A_VALUE else arguments[1:]
    return ["env", *arguments] if arguments else ["true"]
