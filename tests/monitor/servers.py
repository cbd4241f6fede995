"""A real PostgreSQL and a real S3-compatible server, on loopback, from `.tools/monitor`."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import boto3
import psycopg
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.data import ROOT, need
from tests.support.ports import reserved_address
from tests.support.waiting import wait_until

_NAMES = (f"test{n}" for n in itertools.count())


def program(name):
    path = ROOT / ".tools/monitor/bin" / name
    need(path.exists(), f"{name} (`make test-slow` installs it)")
    return path


def _port():
    return reserved_address().rpartition(":")[2]


class _Server:
    def _run(self, command, **options):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **options
            )
        explain = (self.folder / "log").read_text
        wait_until(lambda: self.process.poll() is not None or self._is_up(), 180, explain)
        assert self.process.poll() is None, explain()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)


class PostgreSQL(_Server):
    def __init__(self):
        self.folder, self._port = Path(tempfile.mkdtemp()), _port()
        # It refuses to run as root.
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._user:
            shutil.chown(self.folder, **self._user)
        command = [program("initdb"), "-D", "data", "-U", "test", "-E", "UTF8", "--no-sync"]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)

    def start(self):
        where = ["-h", "127.0.0.1", "-p", self._port, "-k", ""]
        self._run([program("postgres"), "-D", "data", *where], **self._user)

    def crash(self):
        """Its immediate shutdown, after which it recovers from its log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def new_database(self):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := next(_NAMES))}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _is_up(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
            return True


class S3(_Server):
    """SeaweedFS, which checks each request's signature."""

    def __init__(self):
        self.folder, self._port = Path(tempfile.mkdtemp()), _port()
        self.options = {
            "endpoint": f"http://127.0.0.1:{self._port}",
            "region": "us-east-1",
            "access_key_id": "dummy-id",
            "secret_access_key": "dummy-key",
        }
        keys = [{"accessKey": "dummy-id", "secretKey": "dummy-key"}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.options["endpoint"],
            aws_access_key_id="dummy-id",
            aws_secret_access_key="dummy-key",
            config=config,
        )

    def start(self):
        parts = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        self._run(
            [
                *(program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
                *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
                *("-s3", "-s3.config=s3.json", f"-s3.port={self._port}", "-s3.port.iceberg=0"),
                *("-s3.ip.bind=127.0.0.1", "-volume.minFreeSpace=0"),
                *(f"-{name}={_port()}" for name in [*parts, "s3.port.grpc"]),
            ]
        )

    def crash(self):
        self.process.kill()
        self.process.wait()

    def new_prefix(self):
        return f"s3://calls/{next(_NAMES)}"

    def names(self, url):
        found = self.client.list_objects_v2(Bucket="calls", Prefix=f"{url.rpartition('/')[2]}/")
        return [each["Key"] for each in found.get("Contents", [])]

    def _is_up(self):
        with suppress(BotoCoreError, ClientError):
            self.client.create_bucket(Bucket="calls")
        with suppress(BotoCoreError, ClientError):
            return self.client.put_object(Bucket="calls", Key="ready", Body=b"1")
