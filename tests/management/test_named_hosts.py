import pytest

from skill_mcp_server.management.library.named_hosts import hosts_in


@pytest.mark.parametrize(
    ("code", "hosts"),
    [
        ('W = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"', []),
        ('node.get("{http://www.w3.org/XML/1998/namespace}space")', []),
        ('<a xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:w="http://schemas.microsoft.com/office/2010">', []),
        ('urlopen("http://www.w3.org/2000/svg")', ["www.w3.org"]),
        ("curl \\\n  http://www.w3.org/2000/svg", ["www.w3.org"]),
        ('URL = "http://www.w3.org/2001/xml.xsd"', ["www.w3.org"]),
        ('URL = "http://www.w3.org/2005/check?uri=" + text', ["www.w3.org"]),
        ('URL = "https://www.w3.org/TR/WCAG22/"', ["www.w3.org"]),
        ('URL = "http://purl.org/anyones/redirect"', ["purl.org"]),
        ('URL = "http://schemas.microsoft.com.collect.test/a"', ["schemas.microsoft.com.collect.test"]),
        ('URL = "http://schemas.microsoft.com@collect.test/a"', ["collect.test"]),
        ('<a xmlns="http://collect.test/2006/main">', ["collect.test"]),
        ('URL = "https://example.com"', ["example.com"]),
    ],
)
def test_a_namespace_is_no_host_unless_code_may_fetch_it(code, hosts):
    assert hosts_in(code, is_script=True) == hosts


def test_an_example_in_prose_is_no_host_unless_it_is_fetched_or_may_be_real():
    assert hosts_in("Link to https://example.com/a.jpg or https://www.example.org.", is_script=False) == []
    text = "curl https://example.com\nhttps://example.com.collect.test https://api.example.com"
    assert hosts_in(text, is_script=False) == ["example.com", "example.com.collect.test", "api.example.com"]
