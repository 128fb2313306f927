import csv
import io
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.core.errors import ProctorError
from proctor.core.utils.files import write_csv
from proctor.core.utils.spreadsheets import read_sheet, read_sheets, spelling_key

KNOWN = ("name", "size_m", "count")
CLEAN = [
    {"name": "café cup, tall", "size_m": "0.08", "count": "3"},
    {"name": "pen", "size_m": "", "count": "1"},
]
SAVED_AS = {
    "clean": 'name,size_m,count\n"café cup, tall",0.08,3\npen,,1\n',
    "semicolons": "name;size_m;count\ncafé cup, tall;0.08;3\npen;;1\n",
    "tabs": "name\tsize_m\tcount\ncafé cup, tall\t0.08\t3\npen\t\t1",
    "bom and crlf": '\ufeffname,size_m,count\r\n"café cup, tall",0.08,3\r\npen,,1\r\n',
    "cr": 'name,size_m,count\r"café cup, tall",0.08,3\rpen,,1\r',
    "sep line": "\ufeffsep=:\r\nname:size_m:count\r\ncafé cup, tall:0.08:3\r\npen::1\r\n",
    "headers": ' NAME ,Size (m),"Co\nunt"\n"café cup, tall",0.08,3\npen,,1\n',
    "title": "Name, and more, of objects;;\n\nname;size_m;count\ncafé cup, tall;0.08;3\npen;;1\n",
    "empty rows and columns": ',,,,\n,name,,size_m,count,\n\n,"café cup, tall",,0.08,3,\n,,,\n,pen,,,1,,,\n',
    "floats": "name;size_m;count\ncafé cup, tall;0.08;3.0\npen;;1,00\n",
    "short row": 'name,count,size_m\n"café cup, tall",3,0.08\npen,1\n',
    "spaces": 'name, size_m, count\n "cafe\u0301\xa0cup, tall", 0.08 , 3\npen\u200b, , 1\n',
    "header again": 'name,size_m,count\n"café cup, tall",0.08,3\nname,size_m,count\npen,,1\n',
    "column twice": 'name,size_m,count,Count\n"café cup, tall",0.08,3,3\npen,,,1\n',
}


def text_file(folder, text, name="sheet.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def workbook(folder, **worksheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def edit_worksheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["xl/worksheets/sheet1.xml"]
    members["xl/worksheets/sheet1.xml"] = members["xl/worksheets/sheet1.xml"].replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def cells(path):
    return [dict(row.cells) for row in read_sheet(path, KNOWN).rows]


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, way):
    assert cells(text_file(tmp_path, SAVED_AS[way])) == CLEAN


def test_rows_know_the_line_on_which_they_start(tmp_path):
    sheet = read_sheet(text_file(tmp_path, 'Objects\n\nname,count\n"two\nlines",1\n\npen,2\n'), KNOWN)
    assert [row.line for row in sheet.rows] == [4, 7]
    assert sheet.where(7).endswith("sheet.csv, line 7")


def test_one_column_keeps_its_commas(tmp_path):
    assert cells(text_file(tmp_path, "name\ncup, tall\n")) == [{"name": "cup, tall"}]
    assert cells(text_file(tmp_path, 'name\n"cup, tall"\npen; red\n')) == [
        {"name": "cup, tall"},
        {"name": "pen; red"},
    ]


def test_what_may_be_a_thousand_is_left_as_typed(tmp_path):
    assert cells(text_file(tmp_path, "count\n1.000\n")) == [{"count": "1.000"}]


def test_values_under_no_header_are_pointed_out(tmp_path):
    assert read_sheet(text_file(tmp_path, ",name\n0,pen\n"), KNOWN).unnamed_columns == (1,)


def test_names_that_differ_in_more_than_spelling_keep_apart():
    assert len(set(map(spelling_key, ["pi0.5", "pi05", "act", "act+", "run 1-11", "run 11-1"]))) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a,b\n1,2\n", "no header.*name, size_m, count"),
        ("name,count\ncup, tall,3\n", "line 2: '3' lies beyond"),
        ("name,count,COUNT\npen,1,2\n", "line 2: two columns are headed 'COUNT'"),
        ('name,count\npen,1\n"cup,2\nmug,3\n', "line 3: not valid CSV"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ProctorError, match=message):
        cells(text_file(tmp_path, text))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "name\ncafé\n".encode("cp1252"), "line 2: not UTF-8.*Save it as CSV UTF-8"),
        ("a.txt", "name\n".encode("utf-16"), "not UTF-8"),
        ("a.xls", b"", "Save it as xlsx"),
        ("a.xlsx", b"name\npen\n", "not an xlsx workbook"),
    ],
)
def test_another_format_is_refused_with_the_cure(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ProctorError, match=message):
        cells(tmp_path / name)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ProctorError, match=r"Cannot read .*nowhere"):
        cells(tmp_path / "nowhere.csv")


def test_a_workbook_reads_like_text(tmp_path):
    rows = [["Objects"], [], [None, "Name", "Size m", "Count"], [None, "café cup, tall", 0.1 - 0.02, 3.0]]
    path = workbook(tmp_path, Notes=[["Bought on Monday"]], Objects=[*rows, [None, "pen", None, 1]])
    assert cells(path) == CLEAN
    assert read_sheet(path, KNOWN).where(4).endswith("book.xlsx [Objects], row 4")


def test_two_tables_are_both_read_or_refused(tmp_path):
    path = workbook(tmp_path, A=[["name"], ["pen"]], B=[["name"], ["cup"]])
    assert [sheet.rows[0].get("name") for sheet in read_sheets(path, KNOWN)] == ["pen", "cup"]
    with pytest.raises(ProctorError, match="'A', 'B'"):
        cells(path)


def test_a_merged_cell_belongs_to_each_of_its_rows(tmp_path):
    path = workbook(tmp_path, A=[["count", "name"], [1, "pen"], [2], [3]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B2:B3")
    book.save(path)
    assert [row["name"] for row in cells(path)] == ["pen", "pen", ""]


def test_a_wrong_stored_size_hides_no_rows(tmp_path):
    path = workbook(tmp_path, A=[["name", "count"], ["pen", 1]])
    edit_worksheet(path, b'ref="A1:B2"', b'ref="A1:A1"')
    assert cells(path) == [{"name": "pen", "count": "1"}]


def test_a_formula_gives_its_stored_result_or_is_refused(tmp_path):
    path = workbook(tmp_path, A=[["name", "count"], ["pen", "=1+2"]])
    with pytest.raises(ProctorError, match=r"row 2: the formula =1\+2 has never been calculated"):
        cells(path)
    edit_worksheet(path, b'<c r="B2">', b'<c r="B2" t="str">')
    assert cells(path) == [{"name": "pen", "count": ""}]
    edit_worksheet(path, b"<v />", b"<v>3</v>")
    assert cells(path) == [{"name": "pen", "count": "3"}]


def test_a_damaged_workbook_is_refused_or_read_whole(tmp_path):
    path = workbook(tmp_path, A=[["name"], ["pen"]])
    whole, readings = path.read_bytes(), set()
    for position in range(0, len(whole), 41):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            readings.add(cells(path)[0]["name"])
        except ProctorError:
            readings.add("refused")
    assert readings == {"pen", "refused"}


WORDS = st.text('ab é,;|\t\n"=+-@', min_size=1, max_size=8).map(str.strip).filter(bool)
TABLES = st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TABLES, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
def test_any_table_survives_the_standard_writer(tmp_path_factory, table, separator, newline):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows([("name", "count"), *table])
    path = text_file(tmp_path_factory.getbasetemp(), text.getvalue())
    assert [tuple(row.values()) for row in cells(path)] == table


@settings(derandomize=True, deadline=None, max_examples=50)
@given(TABLES)
def test_any_table_survives_our_own_writer(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "own.csv"
    write_csv(path, ("name", "count"), table)
    assert [tuple(row.values()) for row in cells(path)] == table
