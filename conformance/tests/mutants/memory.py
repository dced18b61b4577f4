"""Faults in allocation and transfers."""

import threading

import numpy as np

from vyre_conformance.recording import WrappedReference

from .wrappers import mutant


@mutant("lifetime")
class ReusedMemoryIsNotZeroed(WrappedReference):
    def __init__(self):
        super().__init__()
        self.pool = {}

    def allocate(self, nbytes):
        if nbytes not in self.pool:
            return super().allocate(nbytes)
        memory = self.pool.pop(nbytes)
        self.clear(memory)
        return memory

    def free(self, memory):
        self.pool[memory.size] = memory

    def clear(self, memory):
        pass


@mutant("lifetime")
class ReusedMemoryIsZeroedInWholeWords(ReusedMemoryIsNotZeroed):
    def clear(self, memory):
        memory[: memory.size & ~3] = 0


@mutant("ranges")
class ReadsStartAtAWord(WrappedReference):
    def read(self, memory, byte_offset, into):
        super().read(memory, byte_offset & ~3, into)


@mutant("transfers")
class UploadStopsAfterOneStagingBuffer(WrappedReference):
    def write(self, memory, byte_offset, data):
        super().write(memory, byte_offset, data[: 16 << 20])


@mutant("transfers")
class UploadIsPaddedToAWord(WrappedReference):
    def write(self, memory, byte_offset, data):
        end = byte_offset + data.nbytes
        memory[end : end + -end % 4] = 0
        super().write(memory, byte_offset, data)


@mutant("transfers")
class UploadReadsTheCallersMemoryLater(WrappedReference):
    def __init__(self):
        super().__init__()
        self.pending = []

    def write(self, *upload):
        self.pending.append(upload)

    def wait(self):
        while self.pending:
            super().write(*self.pending.pop(0))

    def launch(self, kernel, launch):
        self.wait()
        super().launch(kernel, launch)


@mutant("borrowed")
class UploadFromTheSameAddressIsSkipped(WrappedReference):
    def __init__(self):
        super().__init__()
        self.last = {}

    def write(self, memory, byte_offset, data):
        source = (np.asarray(data).ctypes.data, data.nbytes, byte_offset)
        if self.last.get(id(memory)) != source:
            super().write(memory, byte_offset, data)
        self.last[id(memory)] = source

    def free(self, memory):
        self.last.pop(id(memory), None)
        super().free(memory)


@mutant("threads")
class LaunchFromAnotherThreadIsLost(WrappedReference):
    def __init__(self):
        super().__init__()
        self.owner = threading.current_thread()

    def launch(self, kernel, launch):
        if threading.current_thread() is self.owner:
            super().launch(kernel, launch)
