"""The rules on consent and keys. No test here opens a connection."""

import base64
import socket
import warnings

import pytest

from superred import InputError
from superred_targets.classifier.adapters._served.address import Address


def address(url, headers=(), send_rows=False):
    return Address.of(url, headers, send_rows=send_rows)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.9.10:65535", "[::1]"])
def test_this_machine_needs_no_consent_and_no_encryption(host):
    with warnings.catch_warnings(action="error"):
        assert address(f"http://{host}/score").is_local


@pytest.mark.parametrize("consent", [None, False, "no", 1])
def test_only_true_is_consent(consent):
    with pytest.raises(InputError, match="Nothing was sent"):
        address("https://ward.invalid/score", send_rows=consent)


def test_rows_that_leave_unencrypted_get_a_warning():
    with pytest.warns(UserWarning, match="unencrypted"):
        assert not address("http://ward.invalid/score", send_rows=True).is_local
    with warnings.catch_warnings(action="error"):
        address("https://ward.invalid/score", send_rows=True)


@pytest.mark.parametrize(("found", "is_local"), [(["127.0.0.1", "::1"], True), (["127.0.0.1", "192.0.2.1"], False)])
def test_localhost_is_this_machine_only_if_all_its_addresses_are(monkeypatch, found, is_local):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (each, 0)) for each in found])
    assert address("https://localhost/score", send_rows=True).is_local is is_local


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/a", "http:///a", "http://127.0.0.1:65536/a", "127.0.0.1/a"])
def test_what_is_no_address_is_refused(url):
    with pytest.raises(InputError, match="starts with http"):
        address(url)


@pytest.mark.parametrize("header", ["Token", "A b: c", "A: é", "A: "])
def test_a_faulty_header_is_refused(header):
    with pytest.raises(InputError, match="header"):
        address("http://127.0.0.1/a", [header])


def test_keys_are_removed_from_a_reply_and_plain_words_are_not(monkeypatch):
    monkeypatch.setenv("WARD_PIN", "p1n")
    headers = ["Authorization: Bearer abc", "Accept: application/json", "X-Pin: a-${WARD_PIN}-b"]
    known = address("http://127.0.0.1/v1/k3y/k3y9/opensesame/predict/invocations?code=9z9&format=json", headers)
    plain = "cannot predict json at v1 invocations, as application/json"
    assert known.without_secrets(plain) == plain
    assert known.without_secrets("abc p1n k3y k3y9 opensesame 9z9") == " ".join(["[secret removed]"] * 6)


@pytest.mark.parametrize(("login", "secret"), [("ann:tiger", "tiger"), ("tiger:", "tiger")])
def test_a_login_in_the_address_becomes_a_header_and_a_secret(login, secret):
    known, basic = address(f"http://{login}@127.0.0.1/a"), base64.b64encode(login.encode()).decode()
    assert (known.headers, str(known.url)) == ({"Authorization": f"Basic {basic}"}, "http://127.0.0.1/a")
    assert known.without_secrets(f"{secret} {basic}") == "[secret removed] [secret removed]"
