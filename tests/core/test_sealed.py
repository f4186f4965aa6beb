"""A file that the user did not name is replaced only if it is as superred wrote it."""

import shutil
from pathlib import Path

import pytest

from superred import InputError
from superred.cli import main
from superred.sealed import check_replaceable, write_sealed

pytestmark = pytest.mark.offline

EDITS = {
    "replaced": lambda text: "ours\n",
    "emptied": lambda text: "",
    "changed": lambda text: text.replace("1", "2", 1),
    "added to": lambda text: text + "# ours\n",
    "added to on its last line": lambda text: text[:-1] + " ours\n",
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("edited", ["m.py", "m.json"])
def test_a_file_is_replaced_until_it_is_edited(tmp_path, edited, edit):
    code, ranges = tmp_path / "m.py", tmp_path / "m.json"
    write_sealed(code, "x = 0", {ranges: "[0]\n"})
    write_sealed(code, "x = 1\n", {ranges: "[1]\n"})
    assert (code.read_text().splitlines()[0], ranges.read_text()) == ("x = 1", "[1]\n")
    (tmp_path / edited).write_text(EDITS[edit]((tmp_path / edited).read_text()))
    before = code.read_text(), ranges.read_text()
    with pytest.raises(InputError, match=f"{edited} would be replaced"):
        write_sealed(code, "x = 3\n", {ranges: "[3]\n"})
    assert (code.read_text(), ranges.read_text()) == before


def test_a_file_with_nothing_to_vouch_for_it_is_kept(tmp_path):
    (tmp_path / "m.json").write_text("[1]\n")
    with pytest.raises(InputError, match=r"m\.json would be replaced"):
        check_replaceable(tmp_path / "m.py", [tmp_path / "m.json"])


def test_a_link_to_nowhere_is_not_written_through(tmp_path):
    (tmp_path / "m.py").symlink_to(tmp_path / "elsewhere.py")
    with pytest.raises(InputError, match=r"m\.py would be replaced"):
        write_sealed(tmp_path / "m.py", "x = 0")
    assert not (tmp_path / "elsewhere.py").exists()


def test_report_keeps_a_page_that_was_not_named(tmp_path):
    store = str(shutil.copy(Path(__file__).parents[1] / "fixtures" / "store_v1.db", tmp_path / "clinic.db"))
    page = tmp_path / "clinic.html"
    page.write_text("The clinic's own page")
    assert (main(["report", store]), page.read_text()) == (2, "The clinic's own page")
    assert main(["report", store, "--html", str(page)]) == 0
    page.unlink()
    assert [main(["report", store]), main(["report", store])] == [0, 0]
