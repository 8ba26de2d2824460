"""Finds the hosts, variables and servers that a run lacked.

The proxy knows each host that it refused. Only a connection that went past the proxy has to be guessed from the output.
"""

import re
from collections.abc import Iterator

from skill_mcp_server.core.destinations import HIGHEST_PORT
from skill_mcp_server.core.names import is_variable_name
from skill_mcp_server.execution.diagnosis.evidence import DENIED, Evidence, Finding
from skill_mcp_server.execution.hints import is_named_like_a_secret
from skill_mcp_server.execution.prerequisites import lack_in_words, likely_rights
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.rights import Host, Network, Right, Variable
from skill_mcp_server.sandbox.network.ports import is_free

# These are the words for a lookup or a connection that failed. Broader ones, such as `URLError`, have other causes too.
_CANNOT_CONNECT = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Network is unreachable|Connection refused|"
    r"Could not resolve host|Failed to connect|Couldn't connect|"  # curl
    r"ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED|connect EPERM|ERR_CONNECTION_REFUSED|"  # Node and browsers
    r"Connect call failed|Cannot connect to host|"  # asyncio and aiohttp
    r"ConnectError|sock\.connect\(|urlopen error \[Errno 1\]"  # Python, to which macOS says only "not permitted"
)
_CURL_CANNOT_CONNECT = (6, 7)  # With `--silent`, its exit code is the only sign.
_CANNOT_LISTEN = re.compile(r"listen E(?:PERM|INVAL|ACCES)|\.bind\(")
_PORT_OF_LOCALHOST = re.compile(r"""(?:localhost|127\.0\.0\.1|::1)\]?["']?,? ?(?::|port[ =]|)(\d{2,5})\b""")
_REJECTED = re.compile(r"\b40[13]\b|[Uu]nauthori[sz]ed|[Ff]orbidden|API key")
_MOST_PORTS = 3


def missing_hosts_and_variables(evidence: Evidence) -> Iterator[Finding]:
    """Names both in one denial, and also what the run would have met next, so that one grant is enough."""
    missing: list[Right] = []
    remarks = []
    never_allowed = []
    for refusal in evidence.traffic.refusals:
        rule = refusal.rule_that_would_help()
        if rule is None:
            never_allowed.append(str(refusal))
            continue
        missing.append(Host(str(rule)))
        if refusal.address:
            remarks.append(f"{refusal.destination.host} leads to the private address {refusal.address}.")

    left_the_proxy_unused = _has_only_the_proxy(evidence) and not evidence.traffic.was_used
    went_past_the_proxy = left_the_proxy_unused and _failed_to_connect(evidence)
    variables = _missing_variables(evidence, was_cut_off=went_past_the_proxy or bool(evidence.traffic.refusals))
    if went_past_the_proxy:  # No single host would help such a client.
        missing.append(Network())
        remarks.append("It does not use the proxy that $HTTPS_PROXY names, so a single host cannot be allowed for it.")
    elif left_the_proxy_unused and variables and evidence.hints.network:  # It never got as far as the network.
        missing += _likely_hosts(evidence)
    missing += variables

    if missing:
        yield _denial(evidence, list(dict.fromkeys(missing)), remarks=remarks)
    yield from never_allowed


def missing_servers(evidence: Evidence) -> Iterator[str]:
    """Explains a server of the skill's own that could not listen, or that was not running."""
    if not evidence.failed or not _has_only_the_proxy(evidence):
        return
    could_not_listen = _CANNOT_LISTEN.search(evidence.output) and DENIED.search(evidence.output)
    if could_not_listen and not evidence.command.policy.listens_on:
        yield "Here code may listen only on the port that its call names. Call again with `port`."
    elif _missed_its_own_server(evidence):
        yield "Nothing listens on that port. To keep a server up, start it with `background` and `port`."


def _denial(evidence: Evidence, missing: list[Right], *, remarks: list[str]) -> Denial:
    sentences = [f"The code has {lack_in_words(missing)}.", *remarks]
    if not evidence.failed:
        sentences.append("It exited with 0, so if its result is complete, nothing needs to be allowed.")
    return evidence.denial(" ".join(sentences), *missing)


def _has_only_the_proxy(evidence: Evidence) -> bool:
    return evidence.is_confined and not evidence.context.grant.net


def _likely_hosts(evidence: Evidence) -> list[Host]:
    context = evidence.context
    likely = likely_rights(context.skill, evidence.hints)
    return [right for right in likely if isinstance(right, Host) and not context.grant.includes(right)]


def _failed_to_connect(evidence: Evidence) -> bool:
    if not evidence.failed or _CANNOT_LISTEN.search(evidence.output) or _missed_its_own_server(evidence):
        return False
    if evidence.hints.network and evidence.exit_code in _CURL_CANNOT_CONNECT:
        return True
    return _CANNOT_CONNECT.search(evidence.output) is not None


def _missed_its_own_server(evidence: Evidence) -> bool:
    """Says whether it was refused on a port of localhost that no other program of this machine listens on."""
    if evidence.traffic.refusals:
        return False
    if evidence.traffic.found_no_server:
        return True
    if not _CANNOT_CONNECT.search(evidence.output):
        return False
    ports = [int(port) for port in _PORT_OF_LOCALHOST.findall(evidence.output)[-_MOST_PORTS:]]
    return bool(ports) and all(is_free(port) for port in ports if port <= HIGHEST_PORT)


def _missing_variables(evidence: Evidence, *, was_cut_off: bool) -> list[Variable]:
    """Returns the unset variables that the output names, or else the keys that the code reads, if it may lack one."""
    hints = evidence.hints
    declared = filter(is_variable_name, evidence.context.skill.meta.variables)
    unset = sorted({*hints.variables, *declared, *_variables_in_arguments(evidence)} - evidence.command.env.keys())

    names = {name for name in unset if re.search(rf"\b{re.escape(name)}\b", evidence.output)}
    if not names and (was_cut_off or _may_lack_a_key(evidence)):
        names = set(hints.secrets)
    if names or was_cut_off:
        names |= hints.needed_variables
    return [Variable(name) for name in unset if name in names]


def _variables_in_arguments(evidence: Evidence) -> list[str]:
    """Returns the keys that a script was told to look up, as with `--key-env SHOP_KEY`."""
    words = [argument.rpartition("=")[2] for argument in evidence.command.argv]
    return [word for word in words if is_named_like_a_secret(word)]


def _may_lack_a_key(evidence: Evidence) -> bool:
    """Says whether the run failed before any request that the proxy saw, or was rejected by a service."""
    if not evidence.failed:
        return False
    if evidence.hints.network and not evidence.traffic.was_used:
        return True
    return _REJECTED.search(evidence.output) is not None
