"""Finds the hosts in a skill's text, less the addresses that only name an XML vocabulary or stand for any site."""

import re

_HOST = re.compile(r"\b(?:https?|wss?|ftp)://(?:[^\s/@]{1,200}@)?([\w-]++(?:\.[\w-]++)*+(?::\d{1,5})?)", re.IGNORECASE)
# Only their owners publish below these, and a name there has no extension, port or query.
_NAMESPACE = re.compile(
    r"""
    http://
    (?: schemas\.openxmlformats\.org/ | schemas\.microsoft\.com/ | ns\.adobe\.com/ | purl\.org/dc/
      | www\.w3\.org/(?:\d{4}|XML)/ | openoffice\.org/\d{4}/ )
    (?: [\w/\#-] | \.\d )*+ (?![.?%$@{]\S)
    """,
    re.VERBOSE,
)
# Other reserved names, such as api.example.com or shop.test, can be real hosts of a private network.
_EXAMPLE = re.compile(r"(?:www\.)?example\.(?:com|net|org)")
_FETCHES = re.compile(r"curl|wget|fetch|urlopen|urlretrieve|request|httpx|axios|session\.|client\.|goto", re.IGNORECASE)
_LOOK_BACK_CHARS = 200


def hosts_in(text: str, *, is_script: bool) -> list[str]:
    """Returns each host. An example name in a script counts, and so does any address that its line seems to fetch."""
    hosts = []
    for found in _HOST.finditer(text):
        host, start = found[1].lower(), found.start()
        is_only_a_name = _NAMESPACE.match(text, start) or (not is_script and _EXAMPLE.fullmatch(host))
        before = text[max(start - _LOOK_BACK_CHARS, 0) : start].replace("\\\n", " ").rpartition("\n")[2]
        if not is_only_a_name or _FETCHES.search(before):
            hosts.append(host)
    return hosts
