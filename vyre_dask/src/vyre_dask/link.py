"""A connection straight to one worker. The worker keeps a session for as long as it lasts.

No task is scheduled, so a call costs one message each way. A worker that has been restarted has
neither the connection nor the session, so it can never answer with other data.
"""

# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import asyncio
import itertools
import pickle
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client
from distributed.comm.core import Comm, connect

from vyre_core import BackendError, BackendUnavailable, DeviceLost
from vyre_core.plugin import pass_on_interruption
from vyre_dask.messages import HANDLER, Batch, Call, Failure, Reply
from vyre_dask.wire import receive, send
from vyre_dask.worker.server import install

_TICKS = 10
_NAP_SECONDS = 0.1


class Link:
    """Makes calls on a worker, in order. It connects in the background, on a thread of its own.

    If it has an `owner`, it ends when that client closes.
    """

    def __init__(
        self, address: str, connection_args: Mapping[str, Any], timeout: float, owner: Client | None
    ) -> None:
        self.address = address
        self.loss: BackendError | None = None
        self._connection_args = connection_args
        self._timeout = timeout
        self._owner = owner
        self._serials = itertools.count()
        self._calls: deque[Call] = deque()
        self._cancelled: deque[int] = deque()
        self._waiting: dict[int, Callable[[Reply], None]] = {}
        self._comms: list[Comm] = []
        self._has_mail = asyncio.Event()
        self._is_ending = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="vyre-dask-link", daemon=True)
        self._thread.start()

    def note(self, method: str, *args: object) -> None:
        """Queue a call to go with the next message. A finalizer may do this."""
        if not self.loss:
            self._calls.append(Call(method, args))

    def flush(self) -> None:
        """Send what is queued, without waiting."""
        self._signal(self._has_mail)

    def call(self, method: str, *args: object) -> Any:
        """Make a call and wait for its result. Ctrl-C ends it on the worker too."""
        # Unlike a future, this has no lock that Ctrl-C could leave held.
        inbox: SimpleQueue[Reply] = SimpleQueue()
        try:
            self._post(method, args, inbox.put)
            reply = _take(inbox)
        except BaseException:
            self.interrupt()
            raise
        if reply.failure:
            raise reply.failure.error(self.address)
        return reply.value

    def submit(self, method: str, *args: object) -> Future[Any]:
        """Make a call without waiting."""
        future: Future[Any] = Future()

        def settle(reply: Reply) -> None:
            if reply.failure:
                future.set_exception(reply.failure.error(self.address))
            else:
                future.set_result(reply.value)

        self._post(method, args, settle)
        return future

    def interrupt(self) -> None:
        """End every call that is out, as Ctrl-C would."""
        self._cancelled.extend(tuple(self._waiting))
        self.flush()

    def close(self) -> None:
        """Interrupt what is running, and wait until the worker has freed its memory."""
        try:
            self.interrupt()
            self.submit("close").result(self._timeout)
        except (BackendError, TimeoutError) as error:
            pass_on_interruption(error)
        finally:
            self.abort()
        self._thread.join()

    def abort(self) -> None:
        """Drop the connection without waiting. The worker then ends the session by itself."""
        self._signal(self._is_ending)

    def _post(
        self, method: str, args: tuple[object, ...], deliver: Callable[[Reply], None]
    ) -> None:
        serial = next(self._serials)
        self._waiting[serial] = deliver
        if self.loss:
            self._fail_waiting(self.loss)
        else:
            self._calls.append(Call(method, args, serial))
            self.flush()

    def _signal(self, event: asyncio.Event) -> None:
        with suppress(RuntimeError):  # The loop has ended, and has failed all that was waiting.
            self._loop.call_soon_threadsafe(event.set)

    def _fail_waiting(self, loss: BackendError) -> None:
        for serial in tuple(self._waiting):
            if deliver := self._waiting.pop(serial, None):
                deliver(Reply(serial, failure=Failure.of(loss)))

    # The rest runs on the link's thread.

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._live())

    async def _live(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._talk(tasks))
                tasks.create_task(self._watch())
                if self._owner:
                    tasks.create_task(self._follow(self._owner))
                await self._is_ending.wait()
                raise ConnectionAbortedError("the connection has been closed")
        except ExceptionGroup as errors:
            self.loss = self._explain(errors)
            self._calls.clear()
            self._fail_waiting(self.loss)
        finally:
            for comm in self._comms:
                comm.abort()

    def _explain(self, error: Exception) -> BackendError:
        if isinstance(error, ExceptionGroup):
            return self._explain(error.exceptions[0])
        if isinstance(error, BackendError):
            return error
        return DeviceLost(
            f"The Dask worker {self.address} is lost, and its data with it: {error}",
            "open the backend again and upload the data again. The worker's log may say why.",
        )

    async def _connect(self) -> Comm:
        comm: Comm = await connect(self.address, self._timeout, **self._connection_args)
        self._comms.append(comm)
        return comm

    async def _talk(self, tasks: asyncio.TaskGroup) -> None:
        comm = await self._connect()
        # This is what `Client.run` sends, but a dead worker cannot hold up a scheduler here.
        await comm.write({"op": "run", "function": pickle.dumps(install)})
        answer = await comm.read()
        if answer["status"] != "OK" or answer["result"] != HANDLER:
            cause = answer.get("exception_text", "it has another version")
            raise BackendUnavailable(
                f"The Dask worker {self.address} cannot run vyre-dask: {cause}",
                'install ".[dask]" on every worker, from a clone of the same version of Vyre.',
            )
        await comm.write({"op": HANDLER, "reply": False})
        tasks.create_task(self._send(comm))
        while True:
            self._deliver(await receive(comm))

    async def _send(self, comm: Comm) -> None:
        while await self._has_mail.wait():
            self._has_mail.clear()
            # Taken first, so that no call is cancelled in a message before its own.
            cancelled = [self._cancelled.popleft() for _ in range(len(self._cancelled))]
            calls = [self._calls.popleft() for _ in range(len(self._calls))]
            if calls or cancelled:
                await send(comm, Batch(calls, cancelled))
            del calls  # An upload's bytes are not to wait here for the next message.

    def _deliver(self, reply: Reply) -> None:
        self._waiting.pop(reply.serial)(reply)

    async def _follow(self, owner: Client) -> None:
        while owner.status != "closed":
            await asyncio.sleep(_NAP_SECONDS)
        raise DeviceLost(
            f"The Dask client is closed, so the worker {self.address} has freed its data.",
            "keep the client open for as long as its backends and pools are in use.",
        )

    async def _watch(self) -> None:
        """While a call is out, check that the worker still answers.

        A killed worker's connection breaks at once, but a frozen one's, or a lost machine's, does
        not. The questions have a connection of their own, so that no transfer holds them up.
        """
        comm: Comm | None = None

        async def ask() -> None:
            nonlocal comm
            comm = comm or await self._connect()
            await comm.write({"op": "identity"})
            await comm.read()

        tick = self._timeout / _TICKS
        while True:
            await asyncio.sleep(tick)
            if not self._waiting:
                continue
            async with asyncio.TaskGroup() as tasks:
                question = tasks.create_task(ask())
                # Counted in ticks, so that a pause of this process is not blamed on the worker.
                for _ in range(_TICKS):
                    await asyncio.wait([question], timeout=tick)
                is_silent = question.cancel()
            if is_silent:
                raise DeviceLost(
                    f"The Dask worker {self.address} has been silent for {self._timeout:g} s.",
                    "check that it is running and can be reached from here, and start again. "
                    "If it was only busy in code that holds Python's GIL, raise timeout=.",
                )


def _take(inbox: SimpleQueue[Reply]) -> Reply:
    """Wait in naps, since a signal that comes just as a wait begins does not end it."""
    while True:
        with suppress(Empty):
            return inbox.get(timeout=_NAP_SECONDS)
