import openpyxl
import pytest

from toprank.errors import InputError
from toprank.io.tables import find_column, read_table

ROWS = [["NA", "Café, Müller"], ["007", "TRUE"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('id,name\nNA,"Café, Müller"\n007,TRUE\n', "utf-8"),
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
    ("name", "encoding"),
    [
        *((name, "cp932") for name in ("全壊", "東京", "益城町", "ソニー", "任天堂", "髙森町①")),
        *((name, "cp1252") for name in ("São Paulo", "£5", "50°N", "l\u2019église", "“Ada” Inc.", "“OK”", "Léogâne")),
        *((name, "cp1254") for name in ("Kahramanmaraş", "Adıyaman", "Yıkık")),
        *((name, "utf-8") for name in ("™brand", "全壊", "Kahramanmaraş")),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 300])
def test_one_word_is_enough_to_tell_the_encoding(tmp_path, name, encoding, plain_rows):
    (tmp_path / "t.csv").write_bytes(
        ("id,name\n" + "1,x\n" * plain_rows + f"2,{name}\n" * (1 + plain_rows)).encode(encoding)
    )
    assert read_table(tmp_path / "t.csv", ["id"])["name"].iloc[-1] == name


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
