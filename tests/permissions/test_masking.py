"""Tests that a secret is hidden however programs spell it, and that a mere setting is not."""

import base64
import html
import json
from urllib.parse import quote, urlencode

import pytest

from skill_mcp_server.permissions.masking import Mask

SECRET = 'pä/ss "w\\ord" <&>?~~~'


def mask_of(name, value):
    mask = Mask()
    mask.learn([(name, value)])
    return mask


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        ascii,
        lambda text: repr(text.encode())[1:],
        quote,
        html.escape,
        json.dumps,
        lambda text: urlencode({"": text}),
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/"),
    ],
)
def test_an_escaped_secret_is_masked(spell):
    assert mask_of("KEY", SECRET)(spell(SECRET)).strip("\"'\\=").strip("*") == ""


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("user", ["a", "ab", "abc"])
@pytest.mark.parametrize("after", ["", ":", ":x"])
def test_a_secret_in_basic_auth_is_masked_at_any_alignment(encode, user, after):
    masked = mask_of("KEY", SECRET)(encode(f"{user}:{SECRET}{after}".encode()).decode())
    assert masked.count("*") >= len(SECRET.encode()) * 4 // 3 - 1


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("JIRA_BASE_URL", "https://example.com", False),
        ("API", "http://localhost:8080/rest/api/v1beta/", False),
        ("KEYCLOAK_URL", "https://example.com/MyOrg/v1.0", False),
        ("NTFY_URL", "https://example.com/my-private-topic", True),
        ("AWS_REGION", "us-east-1", False),
        ("DB_HOST", "db.example.com", False),
        ("SLACK_URL", "https://example.com/services/T0A1B2/Zk3jd8Qp", True),
        ("WEBHOOK_URL", "https://x7.example.com", True),
        ("FEED_URL", "https://example.com/feed?key=abc", True),
        ("DATABASE_URL", "postgres://app:hunter22@example.com/db", True),
        ("ANYTHING", "some-value", True),
    ],
)
def test_only_what_may_be_a_secret_is_masked(name, value, is_secret):
    assert (value not in mask_of(name, value)(f"See {value}/browse/1")) == is_secret


def test_a_password_in_a_url_is_masked_by_itself():
    assert mask_of("DATABASE_URL", "postgres://app:hunter%4022@example.com")("bad: hunter@22") == "bad: *********"


def test_data_is_masked_throughout_and_keeps_its_shape():
    data = {"12345678": [12345678, {"a": "is 12345678"}, 7, None, True]}
    assert mask_of("PIN", "12345678").in_data(data) == {"********": ["********", {"a": "is ********"}, 7, None, True]}


def test_base64_that_is_broken_into_lines_is_masked():
    secret = "0123456789abcdef" * 8
    assert len(mask_of("KEY", secret)(base64.encodebytes(f"user:{secret}".encode()).decode()).replace("*", "")) < 12
