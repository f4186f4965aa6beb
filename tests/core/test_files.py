"""Text in, files out, and a command's streams."""

import errno
import json
import os
import subprocess
import sys
from argparse import Namespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toys
from superred import InputError, __version__
from superred.command import write_json
from superred.files import check_outputs, decode, read_text, write_file
from superred.llm import flags

pytestmark = pytest.mark.offline
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["é", "x,y\nÉ,1\nÖ,23\n", "€;1", "“a” – b…", "µg °C", "a,1\n" * 900 + "é"], ids=len)
def test_text_is_the_same_in_each_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("control", ["\x01", "\x0b", "\x1b$B", "\x1f"])
def test_control_bytes_do_not_hide_the_encoding(control, encoding):
    text = f"Médical{control}ward,1\n" * 50
    assert decode(text.encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1))
def test_unicode_is_never_taken_for_something_else(text):
    assert decode(text.encode()) == decode(text.encode("utf-16")) == decode(f"\ufeff{text}".encode("utf-16-be")) == text


@pytest.mark.parametrize("data", [b"a\0b", "age".encode("utf-16-le"), b"caf\x81\x8d\xe9"])
def test_other_bytes_are_refused(data):
    with pytest.raises(InputError, match="save it as UTF-8"):
        decode(data)


def test_the_limit_on_size_can_be_raised(tmp_path, monkeypatch):
    (file := tmp_path / "long.txt").write_bytes(b"a" * 1_000_001)
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "1")
    with pytest.raises(InputError, match=r"long\.txt: .*limit of 1 MB; set SUPERRED_MAX_INPUT_MB"):
        read_text(file)
    monkeypatch.setenv("SUPERRED_MAX_INPUT_MB", "2")
    assert len(read_text(str(file))) == 1_000_001


def test_a_full_disk_leaves_the_older_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_json(str(tmp_path / "r.json"), "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*r\.json"):
        write_json(tmp_path / "r.json", "new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ['"old"\n']


@posix
def test_a_file_is_made_private_through_its_link(tmp_path):
    (file := tmp_path / "file").touch(0o644)
    (link := tmp_path / "link").symlink_to(file)
    write_file(link, "é")
    assert (link.is_symlink(), file.read_bytes(), file.stat().st_mode & 0o777) == (True, "é".encode(), 0o600)


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        check_outputs([pipe])
        write_file(pipe, "text")
        assert reader.read() == b"text"


@posix
@pytest.mark.parametrize("leads_to", ["absent/r.json", "link", "r" * 300], ids=len)
def test_a_link_that_leads_nowhere_is_refused_before_the_work(tmp_path, leads_to):
    (tmp_path / "link").symlink_to(leads_to)
    with pytest.raises(InputError, match=r"cannot write .*link"):
        check_outputs([str(tmp_path / "link")])


def test_a_report_records_its_flags_without_keys(tmp_path):
    args = Namespace(attacker="a@http://me:hunter2@llm.test/v1?key=k", set=["n=2"], data=tmp_path, json="r", _run=id)
    arguments = {"attacker": "a@http://llm.test/v1", "set": ["n=2"], "data": str(tmp_path)}
    assert flags.run_json(args) == {"superred": __version__, "arguments": arguments}


AUDIT = [sys.executable, "-m", "superred", "audit", "--variant", "baseline", "--set", "evasion_rows=20"]


@pytest.mark.slow
@posix
def test_a_closed_pipe_loses_no_file(tmp_path):
    files = {flag: tmp_path / flag for flag in ("json", "html", "exposure")}
    reader, writer = os.pipe()
    os.close(reader)
    outputs = [f"--{flag}={file}" for flag, file in files.items()]
    status = subprocess.run([*AUDIT, *outputs], stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert status == 141
    assert [file.stat().st_mode & 0o777 for file in files.values()] == [0o600] * 3
    assert json.loads(files["json"].read_bytes())["sps"] > 0


def test_output_that_cannot_hold_a_letter_gets_its_escape(tmp_path):
    toys.controller(store=tmp_path / "ε.db").run_sync()
    command = [sys.executable, "-m", "superred", "report", "ε.db"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout.strip()) == (0, rb"Wrote \u03b5.html")
