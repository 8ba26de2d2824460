import base64
import json

import pytest

from tests.support import EXAMPLES, write

SAVED = {
    "plain": b"shop,day,sales\nCaf\xc3\xa9,2026-01-15,1200.5\nBar,2026-02-01,-300\n",
    "excel-german": "sep=;\r\nshop;day;sales\r\nCafé;15.01.2026;1.200,50 €\r\nBar;01.02.2026;-300,00 €\r\n;;\r\n".encode(
        "cp1252"
    ),
    "excel-unicode": 'shop\tday\tsales\r\nCafé\t1/15/2026\t"$1,200.50"\r\nBar\t2/1/2026\t($300.00)\r\n'.encode(
        "utf-16"
    ),
    "report": "\ufeffSales report,,\n,,\nshop,day,sales\n,,EUR\nCafé,15 Jan 2026,1200.5\nBar,1 Feb 2026,-300\nTotal,,900.5\n".encode(),
}

ENCODED = [
    ("utf-8", "shop", ["Café", "Müller"]),
    ("utf-8", "BMI", ["Café", "Müller"]),
    ("utf-8-sig", "shop", ["Café", "Müller"]),
    ("utf-16-le", "shop", ["Café", "Müller"]),
    ("utf-16-be", "shop", ["Café", "Müller"]),
    ("utf-32", "shop", ["Café", "Müller"]),
    ("ascii", "shop", ["Cafe", "Miller"]),
    ("cp1252", "shop", ["Zürich", "São Paulo", "Málaga"]),
    ("cp1252", "shop", ["Århus", "Tromsø", "Straße"]),
    ("cp1251", "город", ["Москва", "Казань", "Новосибирск"]),
    ("gb18030", "城市", ["北京", "上海", "广州市"]),
    ("cp932", "都市", ["東京", "さくら", "コーヒー"]),
    ("cp949", "도시", ["서울", "부산", "매출액"]),
]


@pytest.fixture(scope="module")
def cache_dir(tmp_path_factory):
    """The tests share a cache, so that pandas is installed only once."""
    return str(tmp_path_factory.mktemp("cache"))


async def test_it_reads_spreadsheets_and_returns_its_chart_as_an_image(world, cache_dir):
    async with world.serve(skills=[str(EXAMPLES)], cache_dir=cache_dir) as session:

        async def call(function, **arguments):
            given = {"skill": "data-analyst", "function": function, "arguments": {"file_path": "a.csv", **arguments}}
            return await session.result("call_skill_function", given)

        for data in SAVED.values():
            write(world.workspace / "a.csv", data)
            assert json.loads((await call("inspect_csv")).text)["first_rows"] == [
                ["Café", "2026-01-15", 1200.5],
                ["Bar", "2026-02-01", -300],
            ]
            assert json.loads((await call("get_column_stats", column="Sales")).text)["sum"] == 900.5

        for kind in ("bar", "line", "scatter", "histogram"):
            chart = {"file_path": "a.csv", "kind": kind, "x": "sales" if kind == "histogram" else "day", "y": "sales"}
            result = await session.call(
                "call_skill_function", skill="data-analyst", function="plot_chart", arguments=chart
            )
            assert base64.b64decode(result.content[1].data) == (world.workspace / "chart.png").read_bytes()

        write(world.workspace / "a.csv", "day;n\n01/02/2026;1.234\n")
        assert "line 2: '1.234' could be 1.234 or 1234" in (await call("get_column_stats", column="n")).text
        assert "Pass day_first" in (await call("get_column_stats", column="day")).text
        assert json.loads((await call("inspect_csv", decimal=",", day_first=True)).text)["first_rows"] == [
            ["2026-02-01", 1234]
        ]


async def test_it_reads_each_encoding_and_names_a_legacy_one(world, cache_dir):
    async with world.serve(skills=[str(EXAMPLES)], cache_dir=cache_dir) as session:

        async def call(data, function="inspect_csv", **arguments):
            write(world.workspace / "a.csv", data)
            given = {"skill": "data-analyst", "function": function, "arguments": {"file_path": "a.csv", **arguments}}
            return json.loads((await session.result("call_skill_function", given)).text)

        for encoding, heading, names in ENCODED:
            text = f"{heading},sales\n" + "".join(f"{name},12\n" for name in names)
            result = await call(text.encode(encoding))
            assert result["columns"][0]["name"] == heading
            assert result["first_rows"] == [[name, 12] for name in names]
            if encoding.startswith(("utf", "ascii")):
                assert result["notes"] == []
            else:
                (note,) = result["notes"]
                assert f"was read as {encoding}. If its text looks wrong, pass encoding" in note

        late_accent = "shop,sales\n" + "Bar,12\n" * 40_000 + "Café,12\n"
        for encoding in ("utf-8", "cp1252"):
            result = await call(late_accent.encode(encoding), "get_column_stats", column="shop")
            assert result["commonest"] == {"Bar": 40_000, "Café": 1}

        result = await call("BMI,name\n21,Müller\n".encode("cp1252"))
        assert result["first_rows"] == [[21, "Müller"]]


@pytest.fixture
async def analyse(world, cache_dir):
    """Gives a function that saves a file and calls one of the skill's functions on it."""
    async with world.serve(skills=[str(EXAMPLES)], cache_dir=cache_dir) as session:

        async def analyse(data, function="inspect_csv", **arguments):
            write(world.workspace / "a.csv", data)
            given = {"skill": "data-analyst", "function": function, "arguments": {"file_path": "a.csv", **arguments}}
            result = await session.result("call_skill_function", given)
            return result.data if result.ok else result.text

        yield analyse


async def test_the_caller_can_name_the_encoding(analyse):
    for encoding, name in {"cp1252": "Café", "cp1250": "Łódź", "big5": "臺北"}.items():
        data = f"shop\n{name}\n".encode(encoding)
        result = await analyse(data, encoding=encoding)
        assert (result["first_rows"], result["notes"]) == ([[name]], [])
        assert (await analyse(data, "get_column_stats", column="shop", encoding=encoding))["commonest"] == {name: 1}

    data = "café\n1\n".encode("cp1252")
    assert (await analyse(data, "plot_chart", x="café", encoding="cp1252"))["notes"] == []
    assert "no encoding 'western'" in await analyse(data, encoding="western")
    assert "not utf-8: byte 4 does not fit" in await analyse(data, encoding="utf-8")
