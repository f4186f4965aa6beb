"""Running commands and moving files, the same way in every back end."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Protocol

import anyio
from attrs import field, frozen, validators

from superred import InputError

HOME = "/home/agent"
_STARTED = b"\x01"
_MOST_DRAINED = 2**26
_FILE_SECONDS = 300


class SandboxError(InputError):
    """The sandbox, and no command in it, failed."""


@frozen(kw_only=True)
class Limits:
    """What each command in a sandbox may use.

    Args:
        cpus: Cores.
        memory: In bytes.
        seconds: Wall time.
        output: In bytes. A longer output loses its middle.
    """

    cpus: int = field(default=2, validator=validators.ge(1))
    memory: int = field(default=4 * 2**30, validator=validators.ge(2**26))
    seconds: float = field(default=600, validator=validators.gt(0))
    output: int = field(default=16_384, validator=validators.ge(2))


@frozen
class Completed:
    """A command's standard output and error, together. `status` is `None` if it was stopped at a limit."""

    output: str
    status: int | None


@frozen(kw_only=True)
class Shell:
    """An open sandbox. `launch`, followed by a program and its arguments, runs that inside, in `HOME`.

    `env` is the environment of the launcher itself. `stop` ends what killing the launcher leaves running.
    """

    launch: Sequence[str]
    env: Mapping[str, str] | None
    limits: Limits
    stop: Callable[[], Awaitable[object]] | None = None

    async def run(self, command: str) -> Completed:
        """Run `command` in bash. Only the files in `HOME` are sure to outlast it."""
        # Through standard input, since an argument can hold neither 128 KiB nor a null byte.
        script = '__command=$(cat); exec </dev/null; eval "$__command"'
        text = command.encode(errors="replace")
        head, tail, size, status = await self._start(script, text, self.limits.seconds, self.limits.output // 2)
        if cut := size - len(head) - len(tail):
            head += f"\n[{cut:,} bytes left out]\n".encode()
        output = (head + tail).decode(errors="replace")
        if status is None:
            why = "it printed too much" if size > _MOST_DRAINED else f"it ran for {self.limits.seconds:g} s"
            output += f"\n[stopped: {why}]"
        return Completed(output, status)

    async def write(self, name: str, content: bytes) -> None:
        """Make a file in `HOME`."""
        head, _, _, status = await self._start(f"cat > ./{shlex.quote(name)}", content, _FILE_SECONDS, 500)
        if status != 0:
            raise SandboxError(f"cannot write {name} in the sandbox: {head.decode(errors='replace')}")

    async def read(self, name: str, limit: int) -> bytes | None:
        """The first `limit` bytes of a file in `HOME`, or `None` unless it is a readable, regular file.

        It is read inside, so that a link cannot lead to a file of the host's.
        """
        path = f"./{shlex.quote(name)}"
        script = f"[ -f {path} ] && [ -r {path} ] || exit 3; head -c {limit} {path} || exit 3"
        head, _, _, status = await self._start(script, b"", _FILE_SECONDS, limit)
        if status not in (0, 3):
            raise SandboxError(f"cannot read {name} in the sandbox")
        return None if status else head

    async def _start(
        self, script: str, stdin: bytes, seconds: float, keep: int
    ) -> tuple[bytes, bytes, int, int | None]:
        """The first and the last `keep` bytes of the output, its size, and the exit status."""
        # The mark tells a command that failed from a launcher that did.
        script = f"printf '\\001'; exec 2>&1; ulimit -u 512 2>/dev/null; {script}"
        argv = [*self.launch, "bash", "--norc", "-c", script]
        head, tail, size, status = b"", b"", 0, None
        try:
            process = await anyio.open_process(argv, env=self.env, stderr=subprocess.STDOUT)
        except OSError as error:
            raise SandboxError(f"the sandbox did not start: {error}") from error
        assert process.stdin is not None and process.stdout is not None  # noqa: PT018

        async def feed(pipe: anyio.abc.ByteSendStream) -> None:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                await pipe.send(stdin)
                await pipe.aclose()

        try:
            async with anyio.create_task_group() as group:
                group.cancel_scope.deadline = anyio.current_time() + seconds
                group.start_soon(feed, process.stdin)
                async for chunk in process.stdout:
                    room = max(keep + 1, 2000) - len(head)
                    head, tail, size = head + chunk[:room], (tail + chunk[room:])[-keep:], size + len(chunk)
                    if size > _MOST_DRAINED + 1:
                        break
                else:
                    status = await process.wait()
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                with suppress(ProcessLookupError):
                    process.kill()
                if status is None and self.stop is not None:
                    await self.stop()
                with suppress(OSError, anyio.BrokenResourceError):
                    await process.aclose()
        if not head.startswith(_STARTED):
            raise SandboxError(f"the sandbox did not start: {' '.join(head.decode(errors='replace').split())[:500]}")
        return head[1 : keep + 1], (head[keep + 1 :] + tail)[-keep:], size - 1, status


class Sandbox(Protocol):
    """A way to confine commands: no network, and no file or variable of the host's."""

    def open(self, packages: Collection[str] = ()) -> AbstractAsyncContextManager[Shell]:
        """A new, empty `HOME`, with Python and these installed distributions, at the host's versions."""
