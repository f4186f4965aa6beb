"""A job in a process of its own."""

import pytest

from superred import InputError
from superred.apart import apart

JOB = """
from tblib import pickling_support
from superred import InputError

def recurse():
    recurse()

def job():
    pickling_support.install()  # as importing Dask's `distributed` does
    try:
        recurse()
    except RecursionError as error:
        raise InputError("the model is nested too deeply") from error
"""


def test_an_error_arrives_though_its_cause_is_too_deep_to_pickle(tmp_path, monkeypatch):
    pytest.importorskip("tblib")
    (tmp_path / "deep_job.py").write_text(JOB)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="nested too deeply"):
        apart(__import__("deep_job").job)
