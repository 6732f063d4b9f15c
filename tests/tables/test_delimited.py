import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import specflow as sf
from specflow import limits
from specflow.tables import delimited, read_table

NUMBERS = [[0.5, 1250.25], [0.125, -3.0], [7.0, 0.001]]
NAMES = ["red oak", "pine", "birch"]
PLAIN = "name,a,b\nred oak,0.5,1250.25\npine,0.125,-3\nbirch,7,1e-3\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["csv", "numpy"])
def read(tmp_path, request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(delimited, "_LONG_TEXT", 0)

    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_table(tmp_path / "t.csv", **options)

    return read


SAVED = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "semicolons": EUROPEAN,
    "declared": "sep=;\n" + EUROPEAN,
    "thousands": EUROPEAN.replace("1250", "1.250"),
    "spaced thousands": EUROPEAN.replace("1250", "1\u00a0250").replace("-3", "\u22123"),
    "quoted commas": 'name,a,b\n"red oak","0,5","1250,25"\npine,"0,125",-3\nbirch,7,"0,001"\n',
    "spaces": PLAIN.replace(",", "   ").replace("red oak", '"red oak"'),
    "spaces and commas": EUROPEAN.replace(";", " ").replace("red oak", '"red oak"'),
    "titles": "Plot survey, 2020\nOperator: A; B\n\n" + PLAIN,
    "padded titles": "Survey;;\n;;\n" + EUROPEAN + ";;\n;;\n",
    "settings": "Gain,2,x\n" + PLAIN,
    "trailing": PLAIN.replace("\n", ",\n"),
    "trailing in rows": PLAIN.replace("\n", ",,\n").replace("b,,", "b"),
    "empty columns": "".join("," + line.replace(",", ",,") for line in PLAIN.splitlines(True)),
    "remarks": "# made by hand\n" + PLAIN.replace("pine", "# checked\npine"),
    "numpy": "# " + PLAIN,
    "upper case": PLAIN.replace("name,a,b", " NAME , A , B "),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text)
    assert table.width == 3
    assert table.text(table.index("name")) == NAMES
    assert table.numbers([table.index("a"), table.index("b")]).tolist() == NUMBERS


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("1,2\n3,4", None, 2),
        ("plot,count\nplot 1,25\nplot 2,30", ("plot", "count"), 2),
        ("0,5;0,6\n0,7;0,8", None, 2),
        ("pine,410,420,430\noak,400,300,500\nash,1,2,3", None, 3),
        (",0.3,0.1,0.2\n0.5,0.1,0.2,0.3\n0.5,0.1,0.2,0.3", None, 3),
        ("name,400,410\na,0.1,0.2", ("name", "400", "410"), 1),
        ("400 410 420 430\n.1 .2 .3 .4", ("400", "410", "420", "430"), 1),
        ("450,550,650\n1,2,3\n4,5,6", ("450", "550", "650"), 2),
        ("450,550,650\n1,2,3\n400,500,600", None, 3),
        ("0,1,2\n0.5,0.25,0.1", ("0", "1", "2"), 1),
        ('"0,5","0,6"\n1,"0,7"', None, 2),
        ("Serial 12\0\0\nWave;T\n[nm];[% T]\n400;2\n410;4", ("Wave (nm)", "T (% T)"), 2),
        ("path\nmy strip.tif\nother.tif", ("path",), 2),
        ("path,ms,dark\na.tif,2,\nb.tif,3,", ("path", "ms", "dark"), 2),
        ('"a" "b"\n"r1" 1 2\n"r2" 3 4', ("", "a", "b"), 2),
        ("length (nm) a\n1 2\n3 4", ("length (nm)", "a"), 2),
        ("wl,a\nnm,%\n400,2\n410,4", ("wl (nm)", "a (%)"), 2),
        ("Exposure,100\nnm,value\n400,2\n410,4\n420,5", ("nm", "value"), 3),
    ],
)
def test_the_header_is_found(read, text, header, rows):
    table = read(text)
    assert (table.header, len(table)) == (header, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1;2\n3;1,234", r"line 3, column 'b': '1,234' may be 1.234 or 1234; save"),
        ("a;b\n0,5;2\n3;1.234", r"line 3, column 'b': '1.234' may be"),
        ("a,b\n1,2\n3,4\n5,x6", r"line 4, column 'b': 'x6' is not a number"),
        ("a,b\n1,2\n3,4\n5,1_0", "'1_0' is not a number"),
        ("a,b\n1,2\n3,\n5,6", "line 3, column 'b': the cell is empty"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2,3\n4,5", "line 5: .* has 2 cells, but the other rows have 3"),
        ("1,2\n1,2,3\n1,2,3\n1,2,3", "line 1: .* has 2 cells"),
        ("red oak 1 2\npine 3 4\nash 5 6\nelm 7 8", "line 1: .* has 4 cells.*quote"),
        ("a,b\n0,5,0,6\n0,7,0,8", "line 1: there are 2 headings for 4 columns"),
        ('a,b\n1,2\n1,2\n1,"2\n3,4', "line 4: a quoted cell does not end"),
        ("a,b\n1,2\n3,4\nTotal,6", "line 4: a row of totals"),
        ("a,b\n", "no rows below its header"),
        ("\n\n", "empty"),
        ("a,b\n\0", "not plain text"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, text, message):
    with pytest.raises(sf.InputError, match=message):
        (table := read(text)).numbers(range(table.width))


def test_other_cells_settle_a_doubtful_comma(read):
    assert read("a;b\n0,5;1,234\n2;3").numbers([1]).tolist() == [[1.234], [3]]
    assert read("a;b\n1;1,234\n2;3.5").numbers([1]).tolist() == [[1234], [3.5]]


def test_inputs_past_the_limits_are_refused(read, tmp_path, monkeypatch):
    with pytest.raises(sf.InputError, match="limit of 100,000 columns"):
        read("1," * 2_000_000)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.TABLE_BYTES + 1)
    with pytest.raises(sf.InputError, match="larger than the limit"):
        read_table(tmp_path / "huge.csv")
    monkeypatch.setattr(delimited, "MOST_LINES", 10)
    with pytest.raises(sf.InputError, match="limit of 10 lines"):
        read("1\n" * 11)


@pytest.mark.parametrize("unit", ['"', '" ', "1", "(", "#", "1 ", "'", "<a ", " \n", '"a" #'])
@pytest.mark.parametrize("start", ["", "BEGIN_DATA_FORMAT\n"])
def test_long_runs_of_one_thing_are_refused(tmp_path, unit, start):
    (tmp_path / "t.txt").write_text(start + unit * 30_000 + "x")
    with pytest.raises(sf.InputError):
        sf.read_spectra(tmp_path / "t.txt")


def test_a_long_table_is_read_exactly_and_its_faults_are_placed(tmp_path):
    repeats = 150_000
    rows = "0,1234567890123;007;pine\n-2,5;008;ash\n" * repeats
    (tmp_path / "t.csv").write_text(f"Survey\na;id;name\n{rows}1;x;oak\n")
    table = read_table(tmp_path / "t.csv")
    assert table.numbers([0])[:, 0].tolist() == [0.1234567890123, -2.5] * repeats + [1]
    assert table.text(1) == ["007", "008"] * repeats + ["x"]
    with pytest.raises(sf.InputError, match="line 300003, column 'id': 'x' is not a number"):
        table.numbers([1])


def test_written_text_is_no_formula(tmp_path):
    sf.write_table(tmp_path / "t.csv", ["=a", "b"], [["@SUM(1)", -1.5], ["x;=1", None]])
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "b"], ["'@SUM(1)", "-1.5"], ["x;=1", ""]]
    assert '"x;=1"' in (tmp_path / "t.csv").read_text()


awkward = st.text("ab1 ,;|\t\n\"'=+-@#é", min_size=1, max_size=8).filter(lambda t: t == t.strip())
finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=150)
@given(st.lists(st.tuples(awkward, finite, awkward), min_size=1, max_size=6))
def test_what_is_written_reads_back(tmp_path, rows):
    sf.write_table(tmp_path / "t.csv", ["name", "value", "note"], rows, overwrite=True)
    table = read_table(tmp_path / "t.csv")
    assert table.header == ("name", "value", "note")
    assert list(zip(table.text(0), table.numbers([1])[:, 0], table.text(2), strict=True)) == rows


@settings(max_examples=100)
@given(
    shape=st.tuples(st.integers(2, 6), st.integers(2, 5)),
    separator=st.sampled_from([",", ";", "\t", "|", " ", ", "]),
    comma=st.booleans(),
    headed=st.booleans(),
    title=st.sampled_from(["", "Survey\n", "# plot 7, north\n\n"]),
    seed=st.integers(0, 99),
)
def test_any_dialect_gives_the_same_numbers(read, shape, separator, comma, headed, title, seed):
    values = np.random.default_rng(seed).normal(0, 50, shape).round(2)
    mark = "," if comma and "," not in separator else "."
    rows = [[f"c{n}" for n in range(shape[1])]] * headed
    rows += [[f"{value:.2f}".replace(".", mark) for value in row] for row in values]
    table = read(title + "\n".join(map(separator.join, rows)))
    assert np.array_equal(table.numbers(range(table.width)), values)


@pytest.mark.parametrize(
    "header", [["450", "550", "650"], ["7", "2", "9"], ["site", "5", "1"], [450.5, 550, 650]]
)
def test_a_written_header_of_numbers_reads_back(tmp_path, header):
    sf.write_table(tmp_path / "t.csv", header, [[500, 600, 700], [4, 5, 6]])
    table = read_table(tmp_path / "t.csv")
    assert table.header == tuple(map(str, header))
    assert table.numbers(range(3)).tolist() == [[500, 600, 700], [4, 5, 6]]
