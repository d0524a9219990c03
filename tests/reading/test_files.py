"""Files as people save them give the clean file's curves, or a message with the fix."""

import gzip

import pandas as pd
import pytest

from bmgffm import DataError
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.tables import TableFile, numbers, read_table
from tests.reading.samples import GROUPED, assert_clean, long_table, wide_table

pytestmark = pytest.mark.filterwarnings("error")


def csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def r_table(table):
    return table.to_csv(sep=" ", quoting=2, index_label=False)


SAVED = {
    "plain": csv,
    "tabs": lambda t: csv(t, sep="\t"),
    "tabs with decimal commas": lambda t: csv(t, sep="\t", decimal=","),
    "semicolons": lambda t: csv(t, sep=";"),
    "semicolons with decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "R's write.table": r_table,
    "byte-order mark": lambda t: "\ufeff" + csv(t),
    "Windows line ends": lambda t: csv(t).replace("\n", "\r\n"),
    "title": lambda t: "Value by id and group, 2024; final\n\n" + csv(t),
    "padded title": lambda t: '"Study\nof 2024",,,\n,,,\n' + csv(t),
    "export details": lambda t: "id,42\nrate,250\n" + csv(t),
    "Excel's separator line": lambda t: "sep=;\n" + csv(t, sep=";"),
    "empty rows": lambda t: csv(t).replace("\nS2", "\n\n,,,\n  \nS2") + ",,,\n\n",
    "stray spaces": lambda t: csv(t).replace(",", " , "),
    "capital headers": lambda t: csv(t.rename(columns=lambda name: str(name).upper())),
    "separator after data rows": lambda t: csv(t).replace("\n", ",\n").replace(",\n", "\n", 1),
    "typographic minus": lambda t: csv(t).replace("-", "−"),
    "semicolons in a note": lambda t: csv(t.assign(note="fine; seen")),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("table", [long_table, wide_table])
@pytest.mark.parametrize("form", SAVED)
def test_text_files(saved, table, form):
    assert_clean(saved(SAVED[form](table())))


@pytest.mark.parametrize("table", [long_table, wide_table])
def test_other_formats(tmp_path, table):
    table().to_excel(tmp_path / "a.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl")
    table().rename(columns=str).set_index("id").to_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(csv(table()).encode()))
    for name in ["a.XLSX", "a.parquet", "a.csv.gz"]:
        assert_clean(tmp_path / name)


def test_the_sheet_with_the_columns_is_read_and_two_are_asked_about(tmp_path):
    def workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "a.xlsx"

    assert_clean(workbook(people=long_table()[["id", "group"]], data=long_table()))
    path = workbook(old=long_table().assign(value=0), new=long_table())
    with pytest.raises(DataError, match=r"'old', 'new'.*sheet="):
        read_table(path)
    with pytest.raises(DataError, match="no sheet 'nwe'"):
        read_table(TableFile(path, sheet="nwe"))
    assert_clean(TableFile(path, sheet="new"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_by_the_user(saved, encoding):
    path = saved(csv(long_table().assign(unit="µV")), encoding)
    with pytest.raises(DataError, match=r"not utf-8 text.*encoding="):
        read_table(path)
    assert_clean(TableFile(path, encoding=encoding))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,x\np,"1,234.5"\nq,"2,000"\n', [1234.5, 2000]),
        ("a;x\np;1.234,5\nq;2.000\n", [1234.5, 2000]),
        ("a;x\np;1\u00a0234,5\nq;2\n", [1234.5, 2]),
        ("a;x\np;1,234\nq;2\n", [1.234, 2]),
        ("a;x\n0.5;1.234\n1;2\n", [1.234, 2]),
        ("a,x\np,1.234\nq,2\n", [1.234, 2]),
    ],
)
def test_marks_that_the_file_explains(saved, text, expected):
    assert list(numbers(read_table(saved(text)), "x")) == expected


@pytest.mark.parametrize(
    ("text", "decimal", "thousands"),
    [
        ('a,x\np,"1,234"\nq,987\n', ",", "."),
        ("a\tx\np\t1,234\nq\t987\n", ",", "."),
        ("a;x\np;1.234\nq;987\n", ".", ","),
        ("a\tx\n0,5\t1.234\n1\t987\n", ".", ","),
    ],
)
def test_marks_with_two_readings_are_asked_about(saved, text, decimal, thousands):
    path = saved(text)
    with pytest.raises(DataError, match=r"'x' holds '1.234'.*decimal="):
        numbers(read_table(path), "x")
    assert list(numbers(read_table(TableFile(path, decimal=decimal)), "x")) == [1.234, 987]
    assert list(numbers(read_table(TableFile(path, decimal=thousands)), "x")) == [1234, 987]


def test_the_decimal_mark_holds_in_the_header(saved):
    assert list(read_curves(saved("id;1,125;1,250\na;1,5;2\n"), Columns()).times) == [1.125, 1.25]
    file = TableFile(saved("id;500;1.000\na;1,5;2\n"), decimal=",")
    assert list(read_curves(file, Columns()).times) == [500, 1000]


def test_a_number_like_a_gap_code_is_kept_among_its_like(saved):
    text = "id,time,value\n" + "".join(f"a,{t},{499 + 100 * t}\n" for t in range(6))
    assert read_curves(saved(text), Columns()).values.max() == 999


def test_spellings_of_missing_are_counted(saved):
    cells = ["1", "", "NA", "n/a", "NaN", "NULL", "#N/A", ".", "-", " na "]
    text = "id,time,value\n" + "".join(f"a,{t},{cell}\n" for t, cell in enumerate(cells))
    assert read_curves(saved(text), Columns()).unusable == {"points with no value": 9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,time,value\n", "no rows"),
        ("Title\n\nid,time,value\na,0,1\n\na,1,<0.1\n", "'value' holds '<0.1' in row 6"),
        ("id,time,value\n,ms,uV\na,0,1\n", "'time' holds 'ms' in row 2"),
        ("id,time,value\na,0,1\na,1,-Inf\n", "in row 3, which is infinite"),
        (
            "id,time,value\n" + "".join(f"a,{t},{t}\n" for t in range(5)) + "a,5,-999\n",
            "row 7, .* code for a gap",
        ),
        ("id,time,value\na,0,1,5\na,1,2,5\n", "Row 2 has more cells"),
        ("id,time,value\na,0,1\nb,0,2,5\n", "Row 3 has more cells"),
        ("id,time,value\n" + "a,0,1\n" * 200 + "a,1,2,5\n", "line 202"),
        ('id,time,value\na,0,1.25\na,1,"1,234"\n', "holds '1,234'"),
        ("id,time,value\na,0,1\na,1,2\nTotal,1,3\n", "'Total' in row 4"),
        ("id,time,value\na,0,1\n,1,2\n", "Row 3 has a value but no 'id'"),
        ("id,time,value\n1,0,1\nNA,1,2\n", "Row 3 has a value but no 'id'"),
        ("id,time,value,value\na,0,1,2\n", "2 columns called 'value'"),
        ("id time value x\na 0  3\nb 1 2 4\n", "Row 2 has fewer cells"),
        ('"id","time","value"\n"a",0,1\nNA,1,2\n', "Row 3 has a value but no 'id'"),
        ("0.3,-0.2,0.7\n0.5,0.1,-0.4\n-0.9,0.6,1.1\n", "header looks like one more curve"),
        ("a,81,95,99\nb,78,92,104\nc,84,97,101\n", "header looks like one more curve"),
        ("id,t1,t2\ntime,0,50\na,1,2\n", "'time' in row 2"),
        ("id;500;1.000\na;1,5;2\n", "holds '1.000'.*decimal="),
        ("id,100,100\na,1,2\n", "Time 100 is given 2 times"),
    ],
    ids=lambda text: text[-20:],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(DataError, match=message):
        read_curves(saved(text), Columns())


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "absent.csv"])
def test_unreadable_files(tmp_path, name):
    if name != "absent.csv":
        (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(DataError, match=f"Cannot read .*{name}"):
        read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["10", "9", "1.0"], [1, 9, 10]),
        (["7", "007", "10"], ["007", "7", "10"]),
        (["1.10", "1.1", "-3"], ["-3", "1.1", "1.10"]),
        (["12345678901234567891", "12345678901234567890"], None),
        (["TRUE", "FALSE"], [False, True]),
        (['"NA"', '"EU"'], ["EU", "NA"]),
        (["NA", "EU", "None"], ["EU", "NA", "None"]),
    ],
)
def test_labels_keep_what_tells_them_apart(saved, written, expected):
    text = "id,group,time,value\n" + "".join(f"{x},{x},0,1\n" for x in written)
    curves = read_curves(saved(text), GROUPED)
    assert list(curves.ids) == list(curves.groups) == (expected or sorted(written))


def test_a_group_that_pandas_took_for_a_gap_is_not_lost(saved):
    table = pd.read_csv(saved("id,group,time,value\na,NA,0,1\nb,EU,0,1\n"))
    with pytest.raises(DataError, match=r"Curve 'a' has no 'group'.*called NA"):
        read_curves(table, GROUPED)


def test_erplab_exports(saved):
    across = read_curves(saved("\t-2.0\t0.0\t\nFz\t1.5\t2.5\t\nCz\t3.5\t4.5\t\n"), Columns())
    cornered = read_curves(saved("time\t-2.0\t0.0\nFz\t1.5\t2.5\nCz\t3.5\t4.5\n"), Columns())
    path = saved("time\tFz\tCz\t\n-2.0\t1.5\t3.5\t\n0.0\t2.5\t4.5\t\n")
    with pytest.raises(DataError, match="curves_in_columns=True"):
        read_curves(path, Columns())
    for curves in [across, cornered, read_curves(path, Columns(curves_in_columns=True))]:
        assert (list(curves.ids), list(curves.times)) == (["Cz", "Fz"], [-2, 0])
        assert list(curves.values) == [3.5, 4.5, 1.5, 2.5]
