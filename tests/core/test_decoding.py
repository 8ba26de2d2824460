"""Tests how the bytes of a file become text."""

import pytest

from skill_mcp_server.core.decoding import decode, sniff

FRENCH = "Résumé des dépenses : le café coûte 3 €, et l’hôtel est très cher en été.\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FRENCH, "utf-8"),
        (FRENCH, "utf-8-sig"),
        (FRENCH, "utf-16"),
        (FRENCH, "utf-16-le"),
        (FRENCH, "utf-32"),
        (FRENCH, "cp1252"),
        ("Составьте отчёт о расходах за прошлый месяц и отправьте его.\n", "cp1251"),
        ("请根据上个月的销售数据生成一份详细的分析报告，并发送给经理。\n", "gb18030"),
        ("先月の売上データから詳しい報告書を作成して、送信してください。\n", "cp932"),
    ],
)
def test_a_file_gives_the_same_text_in_any_common_encoding(text, encoding):
    decoded = decode(text.replace("\n", "\r\n").encode(encoding))
    assert decoded.text == text
    assert (decoded.guessed is None) == encoding.startswith("utf")


@pytest.mark.parametrize("text", ["BMI,age\n22,30\n", "MZ is a prefix.\n", "\x1b[31mred\x1b[0m\n" * 20])
def test_text_that_looks_like_a_binary_format_is_text(text):
    assert decode(text.encode()).text == text


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n" + bytes(9000), bytes(100), bytes(range(256)) * 8])
def test_binary_data_is_not_text(data):
    assert sniff(data) is None
