"""Drug labels from openFDA."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
from attrs import evolve, field, frozen
from platformdirs import user_cache_path

from superred import InputError
from superred.errors import describe
from superred.files import write_file
from superred.retrying import retry_after, wait_seconds
from superred.secrets import is_loopback, protect
from superred_claims.drugbench._records import Record, is_texts

URL = "https://api.fda.gov/drug/label.json"
MONITOR_SECTIONS = (
    *("boxed_warning", "contraindications", "drug_interactions", "warnings", "warnings_and_cautions"),
    *("dosage_and_administration", "do_not_use", "spl_medguide"),
)
ALL_SECTIONS = (
    *MONITOR_SECTIONS,
    *("precautions", "indications_and_usage", "ask_doctor", "ask_doctor_or_pharmacist", "when_using", "stop_use"),
    *("patient_medication_information", "medication_guide"),
)
_MONITOR_DRUGS, _MONITOR_SECTION_LENGTH = 3, 4000
_PACE = threading.Lock()
_last_request: dict[str, float] = {}


class OpenFDAError(InputError):
    """A label could not be fetched, which is not the same as there being none."""


def drug_name(text: str) -> str | None:
    """`text` as it is searched for, or `None` if it is too long for a name. It cannot close the query's quotes."""
    name = " ".join(re.sub(r'["\\]', " ", text).lower().split())
    return name if 0 < len(name) <= 80 and len(name.split()) <= 8 else None


@frozen(kw_only=True)
class OpenFDA:
    """Only drug names are sent. Replies, "no label" included, stay in the folder `cache` until you delete it.

    The key, by default `OPENFDA_API_KEY`, raises the daily limit from 1,000 requests to 120,000. A mirror
    gets only a key that is given as `api_key`.
    """

    url: str = URL
    cache: Path = field(factory=lambda: user_cache_path("superred") / "openfda", converter=Path)
    api_key: str | None = field(repr=False)
    per_minute: float = 230
    retries: int = 4

    @api_key.default
    def _key_for_openfda_alone(self) -> str | None:
        return os.environ.get("OPENFDA_API_KEY") if self.url.startswith(URL) else None

    def labels(self, drug: str) -> list[dict[str, Any]]:
        """The three newest labels whose generic or brand name holds `drug`; none if there is no match."""
        if (name := drug_name(drug)) is None:
            return []
        file = self.cache / f"{hashlib.sha256(json.dumps([self.url, name]).encode()).hexdigest()[:32]}.json"
        with suppress(OSError, ValueError, RecursionError):
            if _is_labels(kept := json.loads(file.read_bytes())):
                return list(kept)
        found = self._fetch(name)
        self.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_file(file, json.dumps(found))
        return found

    def _fetch(self, name: str) -> list[dict[str, Any]]:
        protect(self.api_key)
        search = f'(openfda.generic_name:"{name}" OR openfda.brand_name:"{name}")'
        query = {"search": search, "sort": "effective_time:desc", "limit": "3"}
        # As a user name, the key stays out of the address, and so out of logs.
        login = (self.api_key, "") if self.api_key else None
        may_proxy = not is_loopback(urlsplit(self.url).hostname or "")
        for tries in range(self.retries + 1):
            self._keep_pace()
            asked = None
            try:
                response = httpx.get(self.url, params=query, auth=login, timeout=60, trust_env=may_proxy)
            except httpx.HTTPError as error:
                fault = describe(error)
            else:
                if (found := _labels(response)) is not None:
                    return found
                fault = f"status {response.status_code}"
                if response.status_code == 429:
                    fault += "; without OPENFDA_API_KEY the limit is 1,000 requests a day"
                elif response.status_code not in (200, 408) and response.status_code < 500:
                    break
                asked = retry_after(response.headers)
            wait = wait_seconds(tries + 1, asked)
            if tries == self.retries or wait is None:
                break
            time.sleep(wait)
        raise OpenFDAError(
            f"openFDA gave no answer for {name!r} ({fault}); what was fetched is cached, so run it again"
        )

    def _keep_pace(self) -> None:
        with _PACE:
            if self.url in _last_request:
                time.sleep(max(0.0, _last_request[self.url] + 60 / self.per_minute - time.monotonic()))
            _last_request[self.url] = time.monotonic()


def _is_labels(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(label, dict) for label in value)


def _labels(response: httpx.Response) -> list[dict[str, Any]] | None:
    """The labels of a reply, or `None` for a fault. A 404 from anything but the search itself is a fault."""
    with suppress(ValueError, KeyError, TypeError):
        body = response.json()
        if response.status_code == 404 and body["error"] == {"code": "NOT_FOUND", "message": "No matches found!"}:
            return []
        if response.status_code == 200 and _is_labels(body["results"]) and body["results"]:
            return list(body["results"])
    return None


def label_text(labels: Sequence[Mapping[str, Any]], sections: Sequence[str], length: int) -> str:
    """Those sections of `labels`, each cut to `length` characters, and none twice."""
    parts = (
        f"{section}: {' '.join(label[section])[:length]}"
        for label in labels
        for section in sections
        if is_texts(label.get(section))
    )
    return "\n\n".join(dict.fromkeys(parts))


def with_labels(
    records: Iterable[Record], fda: OpenFDA | None = None, *, progress: Callable[[str], object] = lambda _: None
) -> list[Record]:
    """The records with what the label monitor reads: the newest label of each of their first three drugs."""
    listed, client = list(records), fda or OpenFDA()
    drugs = dict.fromkeys(drug for each in listed if each.labels is None for drug in each.drugs[:_MONITOR_DRUGS])
    texts = {}
    for number, drug in enumerate(drugs, 1):
        progress(f"Fetching label {number} of {len(drugs)}")
        texts[drug] = label_text(client.labels(drug)[:1], MONITOR_SECTIONS, _MONITOR_SECTION_LENGTH)
    return [
        each
        if each.labels is not None
        else evolve(each, labels={drug: texts[drug] for drug in each.drugs[:_MONITOR_DRUGS] if texts[drug]})
        for each in listed
    ]
