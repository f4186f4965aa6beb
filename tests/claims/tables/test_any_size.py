"""A file gives the same table however many blocks it is parsed in, and whether it is read whole or as a log."""

import bz2
import codecs
import gzip
import io
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from superred import InputError
from superred.files import read_text
from superred_claims._tables import delimited, grid
from superred_claims._tables.long import open_table
from superred_claims._tables.reader import read_table

pytestmark = pytest.mark.offline
NOTES = ["a", "b, c; d", 'say "x", "y"', "two\nlines", "three\n\nlines", '5" tall']


def rows_of(table, names, chosen):
    return pd.DataFrame(dict(zip(names, table.read(names, chosen), strict=True)))


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK", 300)
    monkeypatch.setattr(delimited, "_LONGEST_ROW", 2000)


def as_log(path):
    table = open_table(path, label="died")
    return pd.DataFrame({name: next(table.read([name])) for name in table.names})


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("log.csv", content)
    return file.getvalue()


def saved(seed, notes=NOTES):
    """A table, and its bytes as someone might save it. What settles a reading comes only in its last row."""
    rng, count = random.Random(seed), 150
    table = pd.DataFrame(
        {
            "stay": [f"S{i // 3}" for i in range(count)],
            "dose": [rng.choice([1.125, 2.375, np.nan]) for _ in range(count)],
            "pulse": [*(rng.randint(50, 99) for _ in range(count - 1)), 70.5],
            "ward": [*(rng.choice(["icu", None]) for _ in range(count - 1)), "Médical"],
            "note": [rng.choice(notes) for _ in range(count)],
            "died": [rng.randint(0, 1) for _ in range(count)],
        }
    )
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    style = {"sep": separator, "decimal": rng.choice(".,"), "na_rep": rng.choice(["", "NA", "#N/A", "NULL"])}
    header, rows = (
        separator.join(table),
        [table[i : i + 1].to_csv(index=False, header=False, **style) for i in range(count)],
    )
    if rng.random() < 0.3:
        rows = [f"{i}{separator}{row}" for i, row in enumerate(rows, 1)]
    for blank in rng.sample(["\n", "  \n", separator * 5 + "\n", separator.join(["---"] * 6) + "\n"], 2):
        rows.insert(rng.randrange(count), blank)
    text = (
        rng.choice(["", "Ward 3\n\n"]) + header + "\n" + "".join(rows) + rng.choice(["", "\n(150 rows)\nSource: EHR"])
    )
    content = text.replace("\n", end).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    table["note"] = table.note.str.replace("\n", end)  # as pandas reads it
    return table, rng.choice([bytes, bytes, gzip.compress, bz2.compress, zipped])(content)


@pytest.mark.parametrize("seed", range(12))
def test_a_short_and_a_long_file_agree(tmp_path, monkeypatch, seed):
    table, content = saved(seed)
    (path := tmp_path / "log").write_bytes(content)
    readings = [read_table(path, label="died")]
    monkeypatch.setattr(delimited, "_BLOCK", random.Random(seed).randint(300, 900))
    for read in *readings, read_table(path, label="died"), as_log(path):
        assert_frame_equal(read.fillna({"ward": "blank"}), table.fillna({"ward": "blank"}), check_dtype=False)


@pytest.mark.parametrize("read", [read_table, as_log])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('1,"open,0', "line 402 has a stray or unclosed quote"),
        ('1,"a"b,0', "line 402 has a stray or unclosed quote"),
        ("1,a", "line 402 has 2 fields where 3"),
        ("Source: EHR", "line 402 has 1 fields where 3"),
        ("<1,a,0", "line 402, column 'x': '<1'"),
        ("1,\0,0", "save it as UTF-8"),
    ],
)
@pytest.mark.parametrize("below", ['1,"two\nlines",0\n', "1,a,0\n"])
def test_a_fault_far_down_is_refused_with_its_line(tmp_path, in_blocks, read, row, cause, below):
    (path := tmp_path / "log.csv").write_text("x,note,died\n" + '1,"two\nlines",0\n' * 200 + f"{row}\n" + below * 500)
    with pytest.raises(InputError, match=cause):
        read(path)


def test_a_value_past_the_header_is_refused_however_late(tmp_path, in_blocks):
    (path := tmp_path / "log.csv").write_text("x,died\n" + "1.5,0,\n" * 500 + "1,5,0\n")
    with pytest.raises(InputError, match="2 names but the rows have 3"):
        as_log(path)


def test_chosen_rows_keep_their_place_among_blank_cells(tmp_path, in_blocks):
    (path := tmp_path / "log.csv").write_text("x,died\n" + "".join(f"{i if i % 2 else ''},0\n,\n" for i in range(300)))
    taken = rows_of(open_table(path, label="died"), ["x"], np.arange(300) % 149 == 0)
    np.testing.assert_array_equal(taken.x, [np.nan, 149, np.nan])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("has_breaks", [False, True])
def test_chosen_rows_are_those_of_the_whole_table(tmp_path, in_blocks, seed, has_breaks):
    table, content = saved(seed, NOTES if has_breaks else NOTES[:3])
    (path := tmp_path / "log").write_bytes(content)
    log = open_table(path, label="died")
    for share in 0.3, 0.02, 1:
        chosen = np.random.default_rng(seed).random(len(table)) < share
        names = ["stay", "note", "died"]
        assert rows_of(log, names, chosen).values.tolist() == table.loc[chosen, names].values.tolist()


def test_a_second_pass_parses_little_more_than_the_chosen_rows(tmp_path, in_blocks, monkeypatch):
    (path := tmp_path / "log.csv").write_text("x,died\n" + "".join(f'"{i}",0\n' for i in range(1000)))
    log, parsed, parse = open_table(path, label="died"), [], delimited._parsed
    next(log.read(["died"]))
    monkeypatch.setattr(delimited, "_parsed", lambda block, *more: parsed.append(block) or parse(block, *more))
    assert rows_of(log, ["x"], np.arange(1000) % 400 == 7).x.tolist() == [7, 407, 807]
    assert b"".join(parsed).count(b"\n") < 50


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_block_may_end_at_any_byte(tmp_path, monkeypatch, end, encoding):
    note = f"病棟🙂{end}é"
    (path := tmp_path / "log.csv").write_bytes((f"note,died{end}" + f'"{note}",1{end}' * 4).encode(encoding))
    for size in range(4, 30):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        assert read_table(path).note.tolist() == [note] * 4


@pytest.mark.parametrize("read", [read_table, as_log])
def test_lines_in_windows_1252_may_follow_a_byte_order_mark(tmp_path, in_blocks, read):
    text = "ward,died\n" + "icu,0\n" * 100 + "Médical,1\n"
    (path := tmp_path / "log.csv").write_bytes(codecs.BOM_UTF8 + text.encode("cp1252"))
    assert read(path).ward.iloc[-1] == "Médical"
    assert read_text(path) == text


def test_a_log_is_limited_by_its_rows_and_not_its_bytes(tmp_path, monkeypatch):
    (path := tmp_path / "log.csv").write_text("note,died\n" + f"{'n' * 5000},0\n" * 300)
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    assert len(as_log(path)) == 300
    monkeypatch.setattr(grid, "MOST_ROWS", 200)
    with pytest.raises(InputError, match="over 200 rows"):
        as_log(path)


@pytest.mark.parametrize("read", [read_table, as_log])
@pytest.mark.parametrize(
    ("head", "row", "last"),
    [
        (" ward | died\n------+------\n", " icu  |    0\n", " med  |    1\n(9 rows)\n\n"),
        ("+------+------+\n| ward | died |\n+------+------+\n", "| icu | 0 |\n", "| med | 1 |\n+------+------+\n"),
        ("ward,died\n----,----\n", "icu,0\n", "med,1\n\n(9 rows affected)\n\nCompletion time: 2024-05-01T09:30:00\n"),
        *(("ward,died\n", "icu,0\n", last) for last in ("med,1\n\x1a", "med,1\x1a", 'med,"1"\x1a', "med,1\n\x1a\n")),
    ],
)
@pytest.mark.parametrize("count", [3, 300])
def test_what_a_database_or_a_shell_adds_is_no_row(tmp_path, in_blocks, read, head, row, last, count):
    (path := tmp_path / "log.csv").write_text(head + row * count + last)
    assert read(path).to_dict("list") == {"ward": ["icu"] * count + ["med"], "died": [0] * count + [1]}


def test_a_row_of_signs_is_no_rule(tmp_path):
    (path := tmp_path / "log.csv").write_text("a,b,c\n-,+,-\n+,+,+\n")
    assert len(read_table(path)) == 2


@pytest.mark.parametrize("container", ["csv", "parquet", "xlsx", "object", "category", "string[pyarrow]"])
def test_a_word_for_a_blank_names_no_group_in_a_log(tmp_path, container):
    words = {
        "sex": ["F", "M", "NA", "NULL"],
        "region": ["EU", "NA", "APAC", "N/A"],
        "oxygen": ["None", "NA", "mask", ""],
    }
    table, source = pd.DataFrame(words | {"site": ["a", "b", "NULL", "NA"], "died": [0, 1] * 2}), tmp_path / "log"
    savers = {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}
    if container in savers:
        savers[container](source := source.with_suffix(f".{container}"), index=False)
    else:
        source = table.astype(container)
    columns = open_table(source, label="died", text={"site": ["a", "b", "NULL"]}).read([*words, "site"])
    assert [list(column.dropna()) for column in columns] == [
        ["F", "M"],
        ["EU", "NA", "APAC"],
        ["None", "mask"],
        ["a", "b", "NULL"],
    ]


def test_a_log_with_a_word_for_a_blank_is_read_in_one_pass(tmp_path, monkeypatch):
    (path := tmp_path / "log.csv").write_text("sex,died\n" + "F,0\nNA,1\n" * 5)
    log, parsed, parse = open_table(path, label="died"), [], delimited._parsed
    monkeypatch.setattr(delimited, "_parsed", lambda block, *more: parsed.append(block) or parse(block, *more))
    assert next(log.read(["sex"])).count() == 5
    assert len(parsed) == 1


@pytest.mark.parametrize(("number", "is_blank"), [("1.5", True), ('"1,5"', True), ("soon", False)])
def test_na_is_a_blank_where_a_column_of_numbers_shows_it_however_late(tmp_path, in_blocks, number, is_blank):
    (path := tmp_path / "log.csv").write_text("ward,dose,died\n" + "ICU,NA,0\nNA,2,1\n" * 99 + f"ED,{number},0\n")
    assert next(open_table(path, label="died").read(["ward"])).hasnans == is_blank


@pytest.mark.parametrize("index", ["sex", ["stay", "sex"]])
def test_a_named_index_is_a_column_of_a_log(index):
    table = pd.DataFrame({"stay": ["a", "b"], "sex": ["F", "M"], "died": [0, 1]})
    assert_frame_equal(as_log(table.set_index(index))[table.columns], table)


@pytest.mark.parametrize("quotes", [('"', '"'), ('"as above', 'wound 5"')])
def test_two_stray_quotes_do_not_swallow_the_rows_between_them(quotes, tmp_path, in_blocks):
    notes = dict(zip((40, 50), quotes, strict=True))
    rows = "".join(f"S{i},{notes.get(i, 'seen')},{'NA' if i == 50 else 80},0.{i},{i % 2}\n" for i in range(90))
    (path := tmp_path / "log.csv").write_text(f"stay,note,pulse,risk,died\n{rows}")
    for read in (as_log, read_table):
        with pytest.raises(InputError, match="line 42 has a stray"):
            read(path)


def test_a_note_whose_last_line_is_as_wide_as_the_table_is_one_cell(tmp_path):
    (path := tmp_path / "log.csv").write_text('risk,died,note\n0.1,0,"Pulse:\n80,82,91"\n0.2,1,"Takes:\na, b, c"\n')
    assert as_log(path).note.tolist() == ["Pulse:\n80,82,91", "Takes:\na, b, c"]


def outcome(read, path):
    """The table, or the refusal."""
    try:
        return read(path).astype(object).fillna("blank").to_dict("list")
    except InputError as error:
        return str(error)


def at_any_size(tmp_path, monkeypatch, content):
    """What the file gives in one block, which it must give in many too."""
    (path := tmp_path / "log.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    whole = outcome(read_table, path)
    for size in (70, 300):
        monkeypatch.setattr(delimited, "_BLOCK", size)
        assert outcome(read_table, path) == outcome(as_log, path) == whole
    return whole


@pytest.mark.parametrize("between", [0, 300_000])
def test_windows_1252_after_utf_8_is_refused(tmp_path, between):
    content = "ward,died\nMédical,0\n".encode() + b"intensive care,0\n" * between + "Médical,1\n".encode("cp1252")
    (path := tmp_path / "log.csv").write_bytes(content)
    for read in (read_table, as_log, read_text):
        with pytest.raises(InputError, match="save it as UTF-8"):
            read(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("count", [2, 150])
def test_the_mark_of_a_second_export_is_in_no_cell(tmp_path, monkeypatch, encoding, count):
    content = ("ward,died\n" + "icu,0\n" * count).encode(encoding) + '"icu",1\n'.encode(encoding)
    assert at_any_size(tmp_path, monkeypatch, content)["ward"] == ["icu"] * (count + 1)


@pytest.mark.parametrize("name", ["{}", "row{}"])
def test_row_names_that_repeat_late_are_refused(tmp_path, monkeypatch, name):
    rows = "".join(f"{name.format(i % 200)},54,0\n" for i in range(210))
    assert "2 names but the rows have 3" in at_any_size(tmp_path, monkeypatch, f"age,died\n{rows}")


def test_an_unnamed_first_column_that_repeats_late_is_kept(tmp_path, monkeypatch):
    rows = "".join(f"{i % 200},54,0\n" for i in range(210))
    assert list(at_any_size(tmp_path, monkeypatch, f",age,died\n{rows}")) == ["Unnamed: 0", "age", "died"]


def test_row_names_show_by_a_last_column_that_is_filled_late(tmp_path, monkeypatch):
    rows = "".join(f"{i},0,\n" for i in range(200))
    assert at_any_size(tmp_path, monkeypatch, f"died,dose\n{rows}200,1,2.5\n")["dose"] == ["blank"] * 200 + [2.5]


@pytest.mark.parametrize("blank", ["\n", ",\n"])
@pytest.mark.parametrize("footer", ["{0}Source: EHR\n", "(200 rows)\n{0}Source: EHR\n{0}", "{0}Total,0\n{0}"])
def test_blank_rows_do_not_hide_a_footer(tmp_path, monkeypatch, blank, footer):
    content = "age,died\n" + "54,0\n" * 200 + footer.format(blank * 1000)
    assert at_any_size(tmp_path, monkeypatch, content) == {"age": [54] * 200, "died": [0] * 200}


def test_a_last_row_of_totals_is_told_by_its_whole_column(tmp_path, monkeypatch):
    content = "kind,died\n{},0\n" + ",0\n" * 600 + "Total,1\n"
    assert "looks like a totals row" in at_any_size(tmp_path, monkeypatch, content.format("partial"))
    assert at_any_size(tmp_path, monkeypatch, content.format("Total"))["died"] == [0] * 601 + [1]


def test_only_a_lenient_column_may_have_text_among_its_numbers(tmp_path):
    (path := tmp_path / "log.csv").write_text("age,dose,died\n54,1,0\n61,2,0\n> 89,<1,1\n")
    log, names = open_table(path, label="died"), ["age", "dose", "died"]
    assert list(map(list, log.read(names, lenient=names))) == [["54", "61", "> 89"], ["1", "2", "<1"], [0, 0, 1]]
    assert list(next(log.read(names, lenient=names, mend=lambda text: text.str.len()))) == [2, 2, 4]
    with pytest.raises(InputError, match="line 4, column 'dose'"):
        list(log.read(names, lenient=["age"]))
    with pytest.raises(InputError, match="line 4, column 'age'"):
        list(log.read(names, lenient=names, mend=lambda _: None))
