"""Tests reading an entry that a person has written."""

from skill_mcp_server.hosts.stored_entry import StoredEntry


def test_a_flags_value_may_follow_an_equals_sign():
    arguments = ["serve", "/a", "--sandbox=none", "--skills=team=/b", "--skills", "/c"]
    entry = StoredEntry({"command": "skill-mcp-server", "args": arguments})
    assert entry.sources == ["/a", "team=/b", "/c"]
    assert entry.values_of("--sandbox") == ["none"]
