"""Law 6: the JUnit file of a command that fails is never green."""

from pathlib import Path
from xml.etree import ElementTree


def applies(use):
    return "--junit" in use.writes


def status_in(path):
    gate = ElementTree.parse(path).find("testsuite[@name='superred']/testcase")
    return {(): 0, ("failure",): 1, ("error",): 2}[tuple(each.tag for each in gate)]


def test_it_holds_the_exit_status_and_never_an_earlier_runs(use, folder, words, superred):
    done = superred(*words(use), "--junit=out.xml")
    assert status_in("out.xml") == done.status < 2
    assert len(ElementTree.parse("out.xml").findall(".//testcase")) > 2
    whole = Path("out.xml").read_bytes()
    assert (superred(*words(use), "--mistyped", "--junit=out.xml").status, status_in("out.xml")) == (2, 2)
    Path("out.xml").write_bytes(whole)
    for name in use.reads:
        Path(name).unlink()
    assert (superred(*words(use), "--junit=out.xml").status, status_in("out.xml")) == (2, 2)
