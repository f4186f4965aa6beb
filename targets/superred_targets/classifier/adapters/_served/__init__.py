"""A model behind a URL: MLflow's `/invocations`, or any service that takes and gives JSON."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn

import httpx
import numpy as np
from anyio.from_thread import start_blocking_portal

from superred import InputError
from superred.secrets import scrub
from superred.typing import Array
from superred_targets._requests import MOST_QUOTED, PASSING, Reply, ServiceError, certificates, send, take_a_turn
from superred_targets.classifier._portable.kinds import dense
from superred_targets.classifier.adapters import Adapted, ModelAdapter, Needs, Quota, Unavailable
from superred_targets.classifier.adapters._served.address import Address
from superred_targets.classifier.adapters._served.known_rows import COUNT, KnownRows
from superred_targets.classifier.adapters._served.messages import LABELS, Messages

_REFUSALS = (400, 422)
_SERVER_FAULT = 500
_FAULTS_OF_A_REFUSAL = 3
_REMOTE_PER_MINUTE = 600
# With batches smaller than the first, the known rows go once in so many rows, and not in each request.
_SMALL_BATCH, _ROWS_A_CHECK = 10, 50
_ADVICE = {
    401: "check --header",
    403: "check --header",
    404: "check the address",
    405: "check the address",
    413: "lower --batch",
    429: "lower --per-minute",
}


class Refusal(Exception):
    """The service works, and will not score these rows."""


class ServedModel:
    """Sends rows to `url` by POST, at most `batch` in a request, `per_minute` requests, and `max_rows` in all.

    `body` is the request as JSON, a file of it or a dict, and `reply` the path to the risks; MLflow needs neither.
    `${NAME}` in the address, `headers` and `body` is an environment variable. Off this machine it needs `send_rows`.
    `score` says that whole numbers are points, and no class labels.
    """

    def __init__(
        self,
        url: str,
        *,
        body: Any = None,
        reply: str | None = None,
        headers: Mapping[str, str] | Sequence[str] = (),
        batch: int = 1000,
        per_minute: float | None = None,
        max_rows: int = 1_000_000,
        retries: int = 5,
        timeout: float = 300,
        send_rows: bool = False,
        score: bool = False,
    ) -> None:
        limits = {"batch": batch, "per-minute": per_minute, "max-rows": max_rows, "timeout": timeout}
        for flag, limit in limits.items():
            if limit is not None and not 0 < limit < math.inf:
                raise InputError(f"--{flag} must be above 0; got {limit}")
        if retries < 0:
            raise InputError(f"--retries must be 0 or more; got {retries}")
        self._address = address = Address.of(url, headers, send_rows=send_rows)
        self._messages = Messages.of(body, reply, is_mlflow=address.url.path.rstrip("/").endswith("/invocations"))
        self.quota = Quota(
            rows=max_rows,
            batch=1 if self._messages.one_at_a_time else math.ceil(batch),
            per_minute=per_minute or (None if address.is_local else _REMOTE_PER_MINUTE),
        )
        self.host = address.host
        self.needs = Needs(texts=frozenset([0] if self._messages.takes_text_alone else []))
        self._url, self._retries, self._timeout, self._may_be_labels = url, retries, timeout, not score
        self._lock = threading.Lock()
        self._accepted: bytes | None = None  # a request for one row that the service has scored
        self._known: KnownRows | None = None
        self._fault: str | None = None

    def __fingerprint__(self) -> Any:
        """Not the keys or the limits, so that an audit resumes with a new token or a higher total."""
        return self._url, self._messages.body, self._messages.reply

    def __deepcopy__(self, _: object) -> ServedModel:
        return self

    def __reduce__(self) -> NoReturn:
        raise InputError("a service is audited from one process, which holds its keys and counts the rows sent")

    def close(self) -> None:
        """After a fault nothing more is sent, until this says that the audit has ended."""
        self._fault = None

    def risks(self, table: Any) -> Array:
        """The service's numbers for each row, as (n, k)."""
        with self._lock:
            if self._fault is not None:
                raise Unavailable(self._fault)
            try:
                with start_blocking_portal() as portal:  # the caller's thread may be running an event loop
                    answer: Array = portal.call(self._ask, dense(table))
                if self._may_be_labels and answer.shape[1] == 1 and (answer % 1 == 0).all():
                    raise Unavailable(LABELS)
            except (Unavailable, ServiceError, httpx.HTTPError) as error:
                self._fault = (
                    scrub(str(error)) if isinstance(error, Unavailable) else self._address.without_secrets(str(error))
                )
                raise Unavailable(self._fault) from None
            self._may_be_labels = False
            return answer

    async def _ask(self, table: Any) -> Array:
        """No answer is handed on until the known rows that went with it have come back unchanged."""
        answers, batch, start = [], self.quota.batch, 0
        if self._known is not None and not self._known.fit(table):
            self._known = None
        # A proxy from the environment would take the rows off this machine.
        may_proxy = not self._address.is_local
        async with httpx.AsyncClient(trust_env=may_proxy, verify=certificates(), timeout=self._timeout) as client:
            while start < len(table):
                size = batch if batch >= _SMALL_BATCH else _ROWS_A_CHECK
                if self._known is None:
                    part = table[start : start + size]
                    answers.append(await self._in_batches(client, part))
                    self._known = KnownRows.among(part, answers[-1])
                else:
                    part = table[start : start + size - COUNT]
                    answers.append(self._known.inside(await self._in_batches(client, self._known.around(part))))
                start += len(part)
        return np.concatenate(answers)

    async def _in_batches(self, client: httpx.AsyncClient, table: Any) -> Array:
        answers = []
        for start in range(0, len(table), self.quota.batch):
            part = table[start : start + self.quota.batch]
            reply = await self._answered(client, self._messages.request(part), len(part))
            answers.append(self._messages.risks(reply.content, len(part)))
            self._accepted = self._accepted or self._messages.request(part[:1])
        return np.concatenate(answers)

    async def _answered(self, client: httpx.AsyncClient, body: bytes, count: int) -> Reply:
        """Rows count as refused only if the service then scores one that it has scored before. Many answer a refusal
        with 500, as they do a passing fault, so that has to happen several times over.
        """
        if self._accepted is None:
            return self._checked(await self._post(client, body, count, (*PASSING, _SERVER_FAULT)), _REFUSALS)
        for _ in range(_FAULTS_OF_A_REFUSAL):
            reply = await self._post(client, body, count, PASSING)
            if reply.status in (*_REFUSALS, _SERVER_FAULT):
                self._checked(await self._post(client, self._accepted, 1, (*PASSING, _SERVER_FAULT)), ())
            if reply.status != _SERVER_FAULT:
                break
        return self._checked(reply, (*_REFUSALS, _SERVER_FAULT))

    async def _post(self, client: httpx.AsyncClient, body: bytes, count: int, passing: Collection[int]) -> Reply:
        async def before_each_try() -> None:
            if self.quota.sent + count > self.quota.rows:
                raise Unavailable(f"the audit needs more than the {self.quota.rows:,} rows that --max-rows allows")
            self.quota.sent += count
            await take_a_turn(self.host, self.quota.per_minute)

        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self._address.headers)
        request = client.build_request("POST", self._address.url, content=body, headers=headers)
        return await send(
            client, request, retries=self._retries, timeout=self._timeout, before=before_each_try, passing=passing
        )

    def _checked(self, reply: Reply, refusals: Collection[int]) -> Reply:
        if reply.is_success:
            return reply
        fault = f"the service answered with status {reply.status}"
        if httpx.codes.is_redirect(reply.status):
            fault += "; no redirect is followed, so give the final address"
        elif reply.status in _ADVICE:
            fault += f"; {_ADVICE[reply.status]}"
        elif self._accepted is None:
            # Later replies would reach the report, and may repeat rows. MLflow's end in their cause.
            cause = self._address.without_secrets(reply.content).rpartition("Error: ")[2]
            fault += f": {cause[:MOST_QUOTED]!r}"
        raise (Refusal if reply.status in refusals else Unavailable)(fault)


def _wrap(model: Any) -> Adapted | None:
    if not isinstance(model, ServedModel):
        return None
    return Adapted(
        name=f"the service at {model.host}",
        probabilities=model.risks,
        needs=model.needs,
        elsewhere=True,
        close=model.close,
        quota=model.quota,
    )


ADAPTER = ModelAdapter(wrap=_wrap, priority=-1)
