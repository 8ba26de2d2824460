import base64
import json

import pytest

from tests.support import EXAMPLES, write

pytestmark = pytest.mark.slow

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


# Each file, with its columns' names, its number of rows, and part of its note.
FIRST_ROWS = [
    ("2026-01-01,North,5\n2026-01-02,South,7\n2026-01-03,West,9\n", ["column 1", "column 2", "column 3"], 3, "looks like data"),
    ("Ann;1,5\nBob;2,5\nAnn;1,5\n", ["column 1", "column 2"], 3, "looks like data"),
    ("2024,North\n2025,South\n", ["column 1", "column 2"], 2, "looks like data"),
    ("5\n7\n", ["column 1"], 2, "looks like data"),
    ("Ann,,5\nBob,3,7\n", ["column 1", "column 2", "column 3"], 2, "looks like data"),
    ("shop,2024,2025\nBar,5,7\n", ["shop", "2024", "2025"], 1, "pass has_header as false"),
    ("size,10,20,30\nsmall,5,7,2\n", ["size", "10", "20", "30"], 1, "pass has_header as false"),
    ("1,2.5,soon\n2,3.5,7\n", ["1", "2.5", "soon"], 1, "pass has_header as false"),
    ("shop,2026-01-01\nBar,5\n", ["shop", "2026-01-01"], 1, ""),
    ("shop,sales,100\nBar,5,7\n", ["shop", "sales", "100"], 1, ""),
    ("shop,town\nBar,Oslo\n", ["shop", "town"], 1, ""),
]  # fmt: skip


async def test_a_first_row_of_data_is_not_taken_for_the_header(analyse):
    for text, names, rows, note in FIRST_ROWS:
        result = await analyse(text)
        assert ([column["name"] for column in result["columns"]], result["rows"]) == (names, rows), text
        assert note in " ".join(result["notes"])
        assert bool(result["notes"]) == bool(note)

    assert (await analyse("Bar,Oslo\nPub,Rome\n", has_header=False))["rows"] == 2
    assert (await analyse("size,8,12\nsmall,5,7\n", "get_column_stats", column="12", has_header=True))["sum"] == 7


# The rows under "plan,sales", with the sum of the sales and part of the note.
TOTALS = [
    ("Basic,10\nPlus,20\nTotal,45", 75, "counted as data: 4."),
    ("Basic,10\nTotal,45\nPlus,20", 75, "counted as data: 3."),
    ("Basic,10\nPlus,20\nTotal,30\nAll prices in euros,", 30, "skipped: 4, 5."),
    ("In,10\nOut,-10\nTotal,0", 0, "skipped: 4."),
    ("Total,30\nBasic,10\nPlus,20", 30, "skipped: 2."),
    ("Basic,10\nTotal,45\nGrand total,55", 55, "skipped: 4."),
    ("Basic,10\nPlus,20\nGrand total,45", 30, "not the sum of the rows above them. Lines: 4."),
    ("A,1\nB,2\nSubtotal,3\nC,4\nD,5\nSubtotal,9\nTotal,12", 12, "skipped: 4, 7, 8."),
    ("A,1\nB,2\nNorth Total,3\nC,4\nSouth Total,4\nTotal Recall,9", 16, "skipped: 4, 6."),
    ('A,"1.000,4"\nB,"2.000,4"\nSumme,"3.000,9"', 3000.8, "skipped: 4."),
]


async def test_a_row_named_total_is_skipped_only_if_it_is_one(analyse):
    for rows, expected, note in TOTALS:
        result = await analyse(f"plan,sales\n{rows}\n", "get_column_stats", column="sales")
        assert result["sum"] == expected, rows
        assert note in " ".join(result["notes"]), rows

    same_year = "firm,year,sales\nShell,2024,10\nTotal,2024,45\n"
    assert (await analyse(same_year, "get_column_stats", column="sales"))["sum"] == 55

    for name in ("Total", "Total Wine"):
        by_chance = f"firm,shops,sales\nA,1,10\nB,1,20\n{name},2,77\nC,1,5\n"
        result = await analyse(by_chance, "get_column_stats", column="sales")
        assert result["sum"] == 112
        assert "counted as data: 4." in result["notes"][0]
