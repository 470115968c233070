import gzip
import zipfile

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toprank.errors import InputError
from toprank.io import tables
from toprank.io.tables import encoding_of, find_column, read_chunks, read_table

ROWS = [["NA", "Café, Müller"], ["007", "TRUE"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('id,name\nNA,"Café, Müller"\n007,TRUE\n', "utf-8"),
        ("id|name\nNA\0\0|Café, Müller\n007|TRUE", "utf-8"),
        ("id;name\r\nNA;Café, Müller\r\n007;TRUE", "cp1252"),
        ("id\tname\nNA\tCafé, Müller\n007\tTRUE\n", "utf-16"),
        ("sep=;\nOur list, by id\n\n id ; name ;\nNA ; Café, Müller;\n;;\nid;name;\n007;TRUE;\n", "utf-8-sig"),
    ],
)
def test_cells_stay_text_however_the_file_is_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    table = read_table(tmp_path / "t.csv", ["ID", "name"])
    assert (list(table.columns), table.to_numpy().tolist()) == (["id", "name"], ROWS)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["улица Ленина", "Бишкек"], "cp1251"),
        (["مدرسة الأمل", "جنديرس"], "cp1256"),
        (["Οδός Ερμού", "Σάμος"], "cp1253"),
        (["汶川县", "映秀镇中学"], "gbk"),
        (["花蓮縣", "國民小學"], "cp950"),
        (["Kahramanmaraş", "Adıyaman"], "cp1254"),
        *(([name], "cp932") for name in ("益城町", "ソニー", "任天堂", "髙森町①", "全壊 半壊 一部損壊")),
        *(([name], "cp1252") for name in ("São Paulo", "50°N", "l\u2019église", "“Ada” Inc.", "Léogâne")),
        *(([name], "utf-8") for name in ("™brand", "全壊", "Kahramanmaraş")),
        (["全壊"], "utf-16"),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 3000])
def test_a_few_names_are_enough_to_tell_the_encoding(tmp_path, names, encoding, plain_rows):
    text = "id,name\n" + "1,house\n" * plain_rows + "".join(f"2,{name}\n" for name in names)
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert list(read_table(tmp_path / "t.csv", ["id"])["name"][plain_rows:]) == names
    assert text.encode(encoding).decode(encoding_of(text.encode(encoding))).removeprefix("\ufeff") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_chunks_add_up_to_what_pandas_wrote(tmp_path, monkeypatch, encoding, pack):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 101)
    monkeypatch.setattr(tables, "_CHUNK_CELLS", 14)
    table = pd.DataFrame({"id": map(str, range(60)), "name": ['é;"a"\nb', "", "全壊"] * 20}, index=range(2, 62))
    (tmp_path / "t.csv").write_bytes(pack(table.to_csv(index=False, sep=";").encode(encoding)))
    chunks = list(read_chunks(tmp_path / "t.csv", ["id"]))
    assert len(chunks) > 5
    pd.testing.assert_frame_equal(pd.concat(chunks), table)


def test_a_stray_control_character_is_text(tmp_path):
    (tmp_path / "t.csv").write_text("id\na\x01\n")
    assert list(read_table(tmp_path / "t.csv", ["id"])["id"]) == ["a\x01"]


def test_a_guarded_formula_and_a_repeated_question(tmp_path):
    (tmp_path / "t.csv").write_text("id,Other,Other\na;'=1+1,'=2,'x\n")
    assert read_table(tmp_path / "t.csv", ["id"]).to_dict("records") == [
        {"id": "a;=1+1", "Other": "=2", "Other (2)": "'x"}
    ]


def test_a_formatted_last_cell_does_not_pad_every_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["id", "name"], *ROWS]:
        workbook.active.append(row)
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.save(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["id"]).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("row", "repeats", "pack", "message"),
    [
        (b"\n", 20_000_000, gzip.compress, "nearly all blank"),
        (b"\n", 1_500_000, bytes, "millions of empty"),
        (b"x", 25_000_000, bytes, "a line has over"),
    ],
)
def test_a_table_of_nothing_is_refused(tmp_path, row, repeats, pack, message):
    (tmp_path / "t.csv").write_bytes(pack(b"id,name\n1,a\n" + row * repeats))
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", ["id"])


@pytest.mark.parametrize("sheet", ["<worksheet", '<row r="99999999999"><c r="A1"><v>x</v></c></row>'])
def test_a_damaged_workbook_is_refused(tmp_path, sheet):
    openpyxl.Workbook().save(tmp_path / "whole.xlsx")
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(b"<sheetData>", f"<sheetData>{sheet}".encode()))
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "t.xlsx", ["id"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from([*",;\t\"' \n\r=\uffff\ufeff\0é", "id", "1"]), max_size=25).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path, ["id"])
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert table.columns.is_unique
        assert table.notna().all(axis=None)


def test_the_sheet_with_the_columns_is_read_with_its_row_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About", "this", "file"])
    sheet = workbook.create_sheet()
    for row in [["Title"], ["id", "name"], *ROWS]:
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ["id"])
    assert (list(table.index), table.to_numpy().tolist()) == ([3, 4], ROWS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (bytes(range(255, -1, -1)) * 2, "not a text table"),
        (b"id,id\n1,2\n", "more than one column"),
        (b"id,name\n1,a,b\n", "Row 2"),
        (b'id,name\n1,"open\n2,b\n3,c\n', "quote"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.csv", ["id", "name"])


def test_columns_are_found_in_any_spelling_unless_two_fit():
    assert find_column(["Web Site", "x"], "url", "web_site") == "Web Site"
    with pytest.raises(InputError, match="all read as"):
        find_column(["ID", "Id"], "id")
