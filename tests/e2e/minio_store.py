"""MinIO as a second S3 store. Its bucket has Object Lock, and keeps every version of a file for a day."""

import base64
import hashlib
import os
import shutil
import subprocess

from lab import eventually
from store import ACCESS_KEY, ADDRESS, SECRET_KEY, Store

RETENTION = (
    "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>"
    "<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>"
)


class LockedMinio(Store):
    def start(self):
        shutil.copy(self.folder / "tls.crt", self.folder / "public.crt")
        shutil.copy(self.folder / "tls.key", self.folder / "private.key")
        variables = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "HOME": str(self.folder),
        }
        command = [self.program, "server", "--quiet", "--certs-dir=.", f"--address={ADDRESS}:{self.port}", "data"]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env={**os.environ, **variables}, stdout=log, stderr=log)
        eventually("the store", lambda: "ListAllMyBuckets" in self.get(""), describe=(self.folder / "log").read_text)
        self.get("fdb-backups", "--request", "PUT", "--header", "x-amz-bucket-object-lock-enabled: true")
        digest = base64.b64encode(hashlib.md5(RETENTION.encode()).digest()).decode()
        settings = "fdb-backups?object-lock="
        self.get(settings, "--request", "PUT", "--header", f"content-md5: {digest}", "--data-binary", RETENTION)
        assert "COMPLIANCE" in self.get(settings)
        return self
