"""The gate of a command."""

from __future__ import annotations

from attrs import evolve

from superred_claims.sps._request.option import For
from superred_claims.sps._request.parts import Gate
from superred_claims.sps._request.request import Request


def gate_of(request: Request) -> Gate:
    """A command fails a model that is NOT RECOMMENDED, unless told otherwise or it only reproduces the paper."""
    is_reproduction = request.subject & For.VARIANT or "profile" in request.given
    if request.gate.require is not None or is_reproduction:
        return request.gate
    return evolve(request.gate, require="CONDITIONAL")
