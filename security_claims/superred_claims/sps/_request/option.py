"""What an option is. It is declared once, as a field of one of a request's parts."""

from __future__ import annotations

from enum import Flag, auto
from typing import Any

from attrs import field, frozen

from superred import InputError
from superred_claims.sps._request.values import Kind

METADATA_KEY = "option"


class For(Flag):
    """The subjects to which an option applies."""

    TABLE = auto()
    LOG = auto()
    NETWORK = auto()
    WDBC = auto()
    MIMIC = auto()
    MONITORED_MODEL = auto()
    MONITORED_LOG = auto()

    VARIANT = WDBC | MIMIC
    AUDIT = TABLE | LOG | NETWORK | VARIANT
    MONITOR = MONITORED_MODEL | MONITORED_LOG
    ANY = AUDIT | MONITOR
    OWN_ROWS = TABLE | LOG | NETWORK | MIMIC | MONITOR
    """Wherever the user brings a table."""


@frozen(kw_only=True)
class Option:
    name: str
    part: str
    kind: Kind
    metavar: str
    help: str
    applies: For
    see: str
    """The page of the manual that says more."""
    singular: str | None
    """Of a plural name. It is the flag, and a keyword and a key too."""
    is_input: bool
    """Whether it may name a file that is read."""
    is_inferred: bool
    """Whether the table may supply it, unless it is given as `none`."""

    @property
    def flag(self) -> str:
        return "MODEL" if self.name == "model" else "--" + (self.singular or self.name).replace("_", "-")

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.singular, self.name) if self.singular else (self.name,)

    def from_python(self, given: Any) -> Any:
        return self._read(self.kind.check, given)

    def from_user(self, given: Any) -> Any:
        """From the text after its flag, or from a TOML file."""
        return self._read(self.kind.from_user, given)

    def _read(self, read: Any, given: Any) -> Any:
        try:
            return read(given)
        except ValueError as error:
            raise InputError(f"{self.flag} {error}") from None


def option(
    kind: Kind,
    metavar: str,
    help: str,
    applies: For,
    *,
    see: str = "",
    singular: str | None = None,
    is_input: bool = False,
    is_inferred: bool = False,
) -> Any:
    """The attrs field for an option. No repr shows it, as it may hold patients' rows or a key."""
    about = {"metavar": metavar, "help": help, "applies": applies, "see": see, "singular": singular}
    declared = {**about, "kind": kind, "is_input": is_input, "is_inferred": is_inferred}
    return field(default=kind.default, repr=False, metadata={METADATA_KEY: declared})
