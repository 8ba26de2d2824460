"""Says when two origins mean the same skill, for all that is tied to one."""

import re

# The origin of a skill from git is git+URL[@REF]#FOLDER. An @ before the URL's path belongs to a login.
_REF = re.compile(r"^(git\+(?:\w+://[^/]*/|[^/:]+:(?!//)|/)[^@#]*)@[^#]*")


def without_ref(origin: str) -> str:
    """Returns the origin less its git ref. Another branch or tag of one repository is another version of one skill."""
    return _REF.sub(r"\1", origin)
