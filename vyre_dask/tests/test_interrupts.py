"""An interrupt may reach a worker's thread at any moment."""

import itertools
import sys
import threading
from contextlib import suppress

from vyre_dask.worker.interrupts import Interruptible


def run_and_interrupt(work, moment, struck):
    moments = itertools.count()

    def strike(frame, event, _):
        can_be_interrupted = event in ("call", "c_return") and work._thread is not None
        if can_be_interrupted and next(moments) == moment:
            struck.append(moment)
            raise KeyboardInterrupt

    sys.setprofile(strike)
    with suppress(KeyboardInterrupt):
        work.run(int)
    sys.setprofile(None)


def test_an_interrupt_as_work_ends_blocks_neither_its_thread_nor_the_next_interrupt():
    struck = []
    for moment in range(12):
        work = Interruptible()
        worker = threading.Thread(
            target=run_and_interrupt, args=(work, moment, struck), daemon=True
        )
        worker.start()
        worker.join(5)
        assert not worker.is_alive(), moment
        assert work._lock.acquire(timeout=5), moment
    assert struck
