"""SeaweedFS as an S3 store with TLS under a CA of its own. Pods know it as `store`."""

import json
import random
import re
import subprocess

import lab
import pki
from lab import eventually

ADDRESS = "10.200.0.1"
ACCESS_KEY, SECRET_KEY = "backup-user", "s3cr3t/0f+the-st0re"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
CREDENTIALS_FILE = json.dumps({"accounts": {f"{ACCESS_KEY}@store": {"secret": SECRET_KEY}}})


class Store:
    def __init__(self, program, folder, ca=None):
        self.program, self.folder, self.process = program, folder, None
        self.host = "store"
        self.ca, self.port = ca or pki.authority("store CA"), random.randrange(11000, 19000, 4)
        identity = {"name": "backups", "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}], "actions": ["Admin"]}
        files = {**pki.Identity("store", self.ca, dns=["store"]).files(), "s3.json": json.dumps({"identities": [identity]})}
        for name, text in files.items():
            (folder / name).write_text(text)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        options = {
            "dir": ".", "ip": "127.0.0.1", "master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 50,
            "master.port": self.port + 1, "volume.port": self.port + 2, "filer.port": self.port + 3, "filer.localSocket": "filer.sock",
            "s3": "true", "s3.ip.bind": ADDRESS, "s3.port": self.port, "s3.port.iceberg": 0, "s3.localSocket": "s3.sock",
            "s3.config": "s3.json", "s3.cert.file": "tls.crt", "s3.key.file": "tls.key"}
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen([self.program, "server", *(f"-{name}={value}" for name, value in options.items())],
                                            cwd=self.folder, stdout=log, stderr=log)
        eventually("the store", lambda: "ListAllMyBuckets" in self.get(""), describe=lambda: (self.folder / "log").read_text()[-2000:])
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def restart_as(self, host):
        """With a certificate from the same CA, for that host."""
        self.stop()
        self.host = host
        for name, text in pki.Identity(host, self.ca, dns=[host]).files().items():
            (self.folder / name).write_text(text)
        return self.start()

    def offer(self, namespace):
        """With the Secrets that the samples name."""
        endpoints = lab.manifest("discovery.k8s.io/v1", "EndpointSlice", "store", addressType="IPv4",
                                 ports=[{"port": self.port, "name": ""}], endpoints=[{"addresses": [ADDRESS]}])
        endpoints["metadata"]["labels"] = {"kubernetes.io/service-name": "store"}
        lab.apply(namespace, lab.manifest("v1", "Service", "store", spec={"ports": [{"port": 443}]}), endpoints)
        lab.put_secret(namespace, "store-credentials", CREDENTIALS)
        lab.put_secret(namespace, "store-ca", {"ca.crt": self.ca.pem})
        return self

    def get(self, path, *options):
        command = ["curl", "--silent", "--noproxy", "*", "--max-time", "10", "--cacert", self.folder / "ca.crt",
                   "--resolve", f"{self.host}:{self.port}:{ADDRESS}", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}",
                   "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *options, f"https://{self.host}:{self.port}/{path}"]
        return subprocess.run(command, capture_output=True).stdout.decode(errors="replace")

    def files(self, backup="sample"):
        listing = self.get("fdb-backups")
        assert "<IsTruncated>false" in listing, listing
        return {key for key in re.findall("<Key>(.*?)</Key>", listing) if key.startswith(f"data/{backup}/") and not key.endswith("/")}
