"""hack/fetch-foundationdb, against a server on loopback."""

import functools
import hashlib
import os
import platform
import subprocess
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import lab

pytestmark = pytest.mark.core
ASSETS = {f"bin/{name}": f"{name}.{platform.machine()}" for name in ["fdbserver", "fdbcli", "fdbbackup"]}
ASSETS["lib/libfdb_c.so"] = f"libfdb_c.{platform.machine()}.so"


@pytest.fixture
def fetch(tmp_path):
    release = tmp_path / "releases/9.9.9"
    release.mkdir(parents=True)
    for asset in ASSETS.values():
        (release / asset).write_text(asset)
        (release / f"{asset}.sha256").write_text(f"{hashlib.sha256(asset.encode()).hexdigest()}  {asset}\n")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=release.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {**os.environ, "CI": "", "no_proxy": "127.0.0.1", "FDB_DIST": str(tmp_path / "dist"),
                       "FDB_DOWNLOAD_URL": f"http://127.0.0.1:{server.server_port}"}
        yield lambda **more: subprocess.run([lab.ROOT / "hack/fetch-foundationdb", "9.9.9"], env=environment | more, capture_output=True, text=True)
        server.shutdown()


def test_checked_files_are_put_in_place(fetch, tmp_path):
    assert fetch().returncode == 0
    for file, asset in ASSETS.items():
        path = tmp_path / "dist/9.9.9" / file
        assert path.read_text() == asset and os.access(path, os.X_OK)


def test_one_bad_file_leaves_nothing(fetch, tmp_path):
    (tmp_path / "releases/9.9.9" / ASSETS["lib/libfdb_c.so"]).write_text("damaged")
    assert "does not match its published SHA-256" in fetch().stderr
    assert list((tmp_path / "dist").iterdir()) == []


def test_it_gives_up_with_no_server_and_does_not_try_in_ci(fetch, tmp_path):
    assert "CI is set" in fetch(CI="true").stderr
    assert "cannot be downloaded" in fetch(FDB_DOWNLOAD_URL="http://127.0.0.1:1").stderr
    assert list((tmp_path / "dist").iterdir()) == []
