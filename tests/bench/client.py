"""The database as an application sees it, through libfdb_c. Starting fdbcli for each look would take much of the machine."""

import ctypes
import functools
import json
import os
import tempfile
import threading
import time
from ctypes import POINTER, byref, c_char, c_int, c_int64, c_void_p
from typing import Any, Callable

import lab

API_VERSION = 710
TIMEOUT_OPTION = 500
WANT_ALL = -2
# Certificate, key and CA, by the numbers of their network options.
TLS_OPTIONS = {"tls.crt": 42, "tls.key": 45, "ca.crt": 52}
BETWEEN_COMMITS = 0.05


@functools.cache
def library() -> ctypes.CDLL:
    fdb = ctypes.CDLL(f"{os.environ['FDB_DIST']}/{lab.VERSION}/lib/libfdb_c.so")
    fdb.fdb_transaction_commit.restype = fdb.fdb_transaction_get.restype = fdb.fdb_transaction_get_range.restype = c_void_p
    return fdb


def check(code: int) -> None:
    if code:
        raise OSError(f"libfdb_c gave error {code}")


def start_network(files: dict[str, str]) -> None:
    """Once: a process has one TLS identity."""
    fdb = library()
    check(fdb.fdb_select_api_version_impl(API_VERSION, API_VERSION))
    for name, option in TLS_OPTIONS.items():
        check(fdb.fdb_network_set_option(option, files[name].encode(), len(files[name])))
    check(fdb.fdb_setup_network())
    threading.Thread(target=fdb.fdb_run_network, daemon=True).start()


class Database:
    """It commits throughout, from the moment that it is opened."""

    def __init__(self, connection_string: str) -> None:
        self.folder, self.handle, self.closing = tempfile.TemporaryDirectory(), c_void_p(), threading.Event()
        self.cluster_file = f"{self.folder.name}/fdb.cluster"
        with open(self.cluster_file, "w") as file:
            file.write(connection_string)
        check(library().fdb_create_database(self.cluster_file.encode(), byref(self.handle)))
        # When each commit was acknowledged.
        self.commits: list[float] = []
        self.writer = threading.Thread(target=self.keep_writing, daemon=True)
        self.writer.start()

    def close(self) -> None:
        self.closing.set()
        self.writer.join()
        library().fdb_database_destroy(self.handle)

    def transact(self, seconds: float, begin: Callable[[c_void_p], int], read: Callable[[c_void_p], Any]) -> Any:
        """None if it fails."""
        fdb, transaction = library(), c_void_p()
        check(fdb.fdb_database_create_transaction(self.handle, byref(transaction)))
        check(fdb.fdb_transaction_set_option(transaction, TIMEOUT_OPTION, byref(c_int64(int(seconds * 1000))), 8))
        future = c_void_p(begin(transaction))
        check(fdb.fdb_future_block_until_ready(future))
        result = None if fdb.fdb_future_get_error(future) else read(future)
        fdb.fdb_future_destroy(future)
        fdb.fdb_transaction_destroy(transaction)
        return result

    def keep_writing(self) -> None:
        def write(transaction: c_void_p) -> int:
            library().fdb_transaction_set(transaction, b"bench", 5, b"x", 1)
            return library().fdb_transaction_commit(transaction)

        while not self.closing.is_set():
            if self.transact(2, write, lambda _: True):
                self.commits.append(time.monotonic())
            time.sleep(BETWEEN_COMMITS)

    def commit_after(self, moment: float) -> float | None:
        return next((at for at in self.commits if at > moment), None)

    def longest_gap(self, since: float) -> float:
        times = [since, *(at for at in self.commits if at > since), time.monotonic()]
        return max(later - earlier for earlier, later in zip(times, times[1:]))

    def status(self) -> dict[str, Any]:
        """Empty if it is slow, as one that began before a recovery is."""

        def read(future: c_void_p) -> dict[str, Any]:
            present, value, length = c_int(), POINTER(c_char)(), c_int()
            check(library().fdb_future_get_value(future, byref(present), byref(value), byref(length)))
            return json.loads(value[:length.value]).get("cluster", {})

        key = b"\xff\xff/status/json"
        return self.transact(2, lambda transaction: library().fdb_transaction_get(transaction, key, len(key), 0), read) or {}

    def processes(self) -> list[dict[str, Any]]:
        return [process for process in self.status().get("processes", {}).values() if "command_line" in process]

    def workers(self) -> int:
        """How many processes have registered. Unlike status, it holds up nobody else's look at the database."""

        def read(future: c_void_p) -> int:
            pairs, count, more = c_void_p(), c_int(), c_int()
            check(library().fdb_future_get_keyvalue_array(future, byref(pairs), byref(count), byref(more)))
            return count.value

        # Each is a key selector for the first key that is not less.
        first, end = ((key, len(key), 0, 1) for key in [b"\xff\xff/worker_interfaces/", b"\xff\xff/worker_interfaces0"])
        return self.transact(2, lambda transaction: library().fdb_transaction_get_range(transaction, *first, *end, 0, 0, WANT_ALL, 1, 0, 0), read) or 0

    def serves_on(self, count: int) -> bool:
        status = self.status()
        serving = [process for process in status.get("processes", {}).values() if not process.get("excluded")]
        return len(serving) == count and status.get("recovery_state", {}).get("name") == "fully_recovered"

    def has_every_copy(self) -> bool:
        """It cannot say for 30 s after each recovery, whoever runs it."""
        return self.status().get("data", {}).get("state", {}).get("name") == "healthy"
