"""Tests the proxy's deciding functions. Nothing is sent."""

from ipaddress import ip_address

import pytest

from skill_mcp_server.config.options import parse_allowed_host
from skill_mcp_server.core.destinations import Destination, HostRule
from skill_mcp_server.permissions.grant import Grant
from skill_mcp_server.sandbox.network.decision import Access, RefusedError


def rules(text):
    return tuple(map(HostRule.parse, text.split()))


def decide(granted, asked, address):
    access = Access(rules=rules(granted), is_own_port=lambda address, port: address.is_loopback and port == 8000)
    destination = Destination.parse(asked, default_port=443)
    try:
        access.check_name(destination)
        access.usable(destination, [ip_address(address)])
    except RefusedError as refusal:
        return f"{refusal.cause}, ask for {refusal.rule_that_would_help()}"
    return "allowed"


PUBLIC = "93.184.216.34"


@pytest.mark.parametrize(
    ("granted", "asked", "address", "expected"),
    [
        ("example.com", "EXAMPLE.com.:22", PUBLIC, "allowed"),
        ("https://Example.com/v1?a=b", "example.com", PUBLIC, "allowed"),
        ("bücher.example", "xn--bcher-kva.example", PUBLIC, "allowed"),
        ("*.example.com", "a.b.example.com", PUBLIC, "allowed"),
        ("*.example.com", "example.com", PUBLIC, "not granted, ask for example.com"),
        ("*.example.com", "badexample.com", PUBLIC, "not granted, ask for badexample.com"),
        ("example.com", "a.example.com", PUBLIC, "not granted, ask for a.example.com"),
        ("example.com:443", "example.com:22", PUBLIC, "not granted, ask for example.com:22"),
        ("*.0.1", "127.0.0.1:81", "127.0.0.1", "not granted, ask for 127.0.0.1:81"),
        ("example.com", "example.com", "10.0.0.7", "private address, ask for 10.0.0.7:443"),
        ("example.com 10.0.0.7", "example.com", "10.0.0.7", "allowed"),
        ("example.com", "example.com", "::ffff:127.0.0.1", "private address, ask for 127.0.0.1:443"),
        ("example.com", "example.com", "64:ff9b::a00:7", "private address, ask for [64:ff9b::a00:7]:443"),
        ("example.com", "example.com", "100.64.0.1", "private address, ask for 100.64.0.1:443"),
        ("example.com", "example.com", "0.0.0.0", "private address, ask for 0.0.0.0:443"),
        ("example.com", "example.com", "169.254.0.1", "private address, ask for None"),
        ("example.com localhost:81", "example.com:82", "127.0.0.1", "private address, ask for 127.0.0.1:82"),
        ("localhost:81", "[::1]:81", "::1", "allowed"),
        ("localhost", "localhost:8000", "127.0.0.1", "own port, ask for None"),
        ("localhost example.com", "example.com:8000", "127.0.0.1", "own port, ask for None"),
    ],
)
def test_a_connection_is_decided_by_its_name_and_then_by_its_address(granted, asked, address, expected):
    assert decide(granted, asked, address) == expected


@pytest.mark.parametrize("text", ["*", "*.", "a.*.com", "a b", "a:0", "a:99999", "user@a.com", "a.com/path", "a\n.com"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="is not a host"):
        HostRule.parse(text)


@pytest.mark.parametrize(
    ("text", "skills", "rule"),
    [
        ("a.com:81", "", "a.com:81"),
        ("pdf:a.com", "pdf", "a.com"),
        ("p*:*.a.com:81", "p*", "*.a.com:81"),
        ("[::1]:81", "", "[::1]:81"),
    ],
)
def test_a_flag_tells_a_skill_from_a_host_with_a_port(text, skills, rule):
    assert parse_allowed_host(text) == (skills, HostRule.parse(rule))
    assert str(parse_allowed_host(text)) == text


def test_a_nested_call_gets_only_the_hosts_that_both_skills_hold():
    inner, outer = Grant(hosts=rules("*.a.com b.com c.com:1")), Grant(hosts=rules("x.a.com:81 c.com:2"))
    assert inner.within(outer).hosts == rules("x.a.com:81")
    assert inner.within(Grant(net=True)) == Grant(net=True).within(inner) == inner
    assert inner.for_model_code() == Grant()
