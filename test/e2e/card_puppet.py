"""Runs under millrace-sim, and makes the library calls and memory accesses that card_client.py asks for."""
import ctypes
import os
import pickle
import sys

for library in ("libibverbs.so.1", "libmlx5.so.1"):
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
PROCESS = ctypes.CDLL(None, use_errno=True)
PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, use_errno=True)


def call(function, *arguments):
    address = ctypes.cast(PROCESS[function], ctypes.c_void_p).value if isinstance(function, str) else function
    ctypes.set_errno(0)
    result = PROTOTYPE(address)(*(ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments))
    return result, ctypes.get_errno()


def read(address, length):
    return ctypes.string_at(address, length)


def write(address, data):
    ctypes.memmove(address, data, len(data))


def word_at(address, size):
    """Indexing this makes exactly one load or store, which a register needs."""
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B").cast({4: "I", 8: "Q"}[size])


def store(address, data):
    word_at(address, len(data))[0] = int.from_bytes(data, sys.byteorder)


def load(address, size):
    return word_at(address, size)[0].to_bytes(size, sys.byteorder)


def take(fd):
    os.set_blocking(fd, False)
    try:
        return os.read(fd, 4096)
    except BlockingIOError:
        return None


# What the programs that it starts write goes to standard error.
requests, answers = sys.stdin.buffer, open(os.dup(1), "wb")
os.dup2(2, 1)
while requests.peek(1):
    name, *parameters = pickle.load(requests)
    pickle.dump(globals()[name](*parameters), answers)
    answers.flush()
