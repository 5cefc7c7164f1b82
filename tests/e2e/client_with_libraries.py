"""A client that stays connected, and tells the database that it has libraries of the given versions.

Usage: client_with_libraries.py LIBRARY CLUSTER_FILE LOG_GROUP VERSION...
"""

import ctypes
import sys
import threading
import time

API_VERSION, TRACE_LOG_GROUP, SUPPORTED_CLIENT_VERSIONS = 710, 33, 1000

library, cluster_file, log_group, *versions = sys.argv[1:]
fdb = ctypes.CDLL(library)
fdb.fdb_transaction_get_read_version.restype = ctypes.c_void_p


def set_option(option, text):
    assert fdb.fdb_network_set_option(option, text.encode(), len(text)) == 0


assert fdb.fdb_select_api_version_impl(API_VERSION, API_VERSION) == 0
set_option(TRACE_LOG_GROUP, log_group)
assert fdb.fdb_setup_network() == 0
set_option(SUPPORTED_CLIENT_VERSIONS, ";".join(f"{one},source,fdb00b0{one[0]}{one[2]}000000" for one in versions))
threading.Thread(target=fdb.fdb_run_network, daemon=True).start()
database, transaction = ctypes.c_void_p(), ctypes.c_void_p()
assert fdb.fdb_create_database(cluster_file.encode(), ctypes.byref(database)) == 0
assert fdb.fdb_database_create_transaction(database, ctypes.byref(transaction)) == 0
fdb.fdb_future_block_until_ready(ctypes.c_void_p(fdb.fdb_transaction_get_read_version(transaction)))
time.sleep(3600)
