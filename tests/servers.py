"""Real servers on 127.0.0.1, started on first use. A test that needs an absent one is skipped."""

import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psutil
import pytest

from truerate.warehouse.faults import Patience
from truerate.warehouse.stores.folders import open_folder

PASSWORD = "right-pw-7c1d"
S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3-key-5be2a9"}


def program(name):
    folders = [os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    folders.append(str(Path(__file__).parent.parent / ".servers/bin"))
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(
        f"{name} is not installed"
    )


def free_ports(n):
    """Choose below the range of outgoing connections, which could take a port before its server."""
    ports = []
    for port in random.SystemRandom().sample(range(12_000, 32_000), 200):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
        if len(ports) == n:
            break
    return ports


def eventually(attempt, seconds=90):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except Exception:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class Server:
    def __init__(self, command, is_ready, **popen):
        self._command, self._is_ready, self._popen, self._process = command, is_ready, popen, None

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, **quiet, **self._popen)
        eventually(self._is_ready)

    def stop(self, signal=9):
        self._process.send_signal(signal)
        self._process.wait()

    @contextmanager
    def frozen(self):
        """Pause the server and its children. Their sockets stay open, and nothing is answered."""
        own = psutil.Process(self._process.pid)
        own.suspend()
        processes = [own, *own.children(recursive=True)]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()


def execute(uri, statement):
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(uri, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


def driver_file():
    package = pytest.importorskip("adbc_driver_postgresql")
    return str(next(Path(package.__file__).parent.glob("libadbc*")))


@contextmanager
def running_postgres(parent=None):
    pytest.importorskip("adbc_driver_postgresql")
    initdb, (port,) = program("initdb"), free_ports(1)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        user = {"user": "nobody", "cwd": folder} if os.geteuid() == 0 else {}  # it refuses root
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, "nobody")
        options = ["-U", "tester", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync", "--no-locale"]
        subprocess.run(
            [initdb, f"{folder}/data", f"--pwfile={folder}/password", *options],
            check=True,
            capture_output=True,
            **user,
        )
        uri = f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}"
        command = [
            program("postgres"),
            "-D",
            f"{folder}/data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
        ]
        server = Server(command, lambda: execute(f"{uri}/postgres", "select 1"), **user)
        server.uri = uri
        server.start()
        try:
            yield server
        finally:
            server.stop(3)


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URI of an empty database."""
    name = f"test_{uuid4().hex}"
    execute(f"{postgres_server.uri}/postgres", f"create database {name}")
    return f"{postgres_server.uri}/{name}"


@contextmanager
def running_pgbouncer(uri):
    """Yield the URI of the same database, behind a pooler in transaction mode."""
    pgbouncer, (port,), server = program("pgbouncer"), free_ports(1), urlsplit(uri)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"tester" "{PASSWORD}"')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "server_round_robin = 1\nserver_reset_query_always = 1\n"
        )
        pooled = uri.replace(f":{server.port}/", f":{port}/")
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        pooler = Server(
            [pgbouncer, "pgbouncer.ini"],
            lambda: socket.create_connection(("127.0.0.1", port)).close(),
            cwd=folder,
            **user,
        )
        pooler.start()
        try:
            yield pooled
        finally:
            pooler.stop()


@contextmanager
def running_s3(parent=None):
    boto3, weed = pytest.importorskip("boto3"), program("weed")
    from botocore.config import Config

    services = [f"{s}.port{p}" for s in ("s3", "master", "volume", "filer") for p in ("", ".grpc")]
    ports = dict(zip(services, free_ports(len(services)), strict=True))
    env = S3_KEYS | {
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
    }
    env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{ports['s3.port']}"
    key, secret = S3_KEYS.values()
    client = boto3.client(
        "s3",
        "us-east-1",
        endpoint_url=env["AWS_ENDPOINT_URL"],
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        config=Config(read_timeout=2, retries={"total_max_attempts": 1}),
    )

    def takes_a_file():
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="tests")
        client.put_object(Bucket="tests", Key="ready", Body=b"yes" * 1000)

    with tempfile.TemporaryDirectory(dir=parent) as folder:
        user = {
            "name": "tester",
            "actions": ["Admin"],
            "credentials": [{"accessKey": key, "secretKey": secret}],
        }
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [weed, "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        command += [
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            f"-dir={folder}",
            "-volume.max=100",
        ]
        command += [f"-{name}={port}" for name, port in ports.items()]
        server = Server(command, takes_a_file, cwd=folder)
        server.env = env
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def s3_server():
    with running_s3() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URI of an empty folder, with credentials in the environment."""
    for name, value in s3_server.env.items():
        monkeypatch.setenv(name, value)
    return f"s3://tests/{uuid4().hex}"


@contextmanager
def s3_proxy(endpoint):
    """Yield a proxy that lists its `requests`, and answers 503 where `fails(number)` says so."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            with lock:
                proxy.requests.append(f"{self.command} {self.path}")
                fails = proxy.fails(len(proxy.requests) - 1)
            status, headers, content = 503, [("Content-Length", "0")], b""
            if not fails:
                passed = {k: v for k, v in self.headers.items() if k.lower() != "expect"}
                upstream = HTTPConnection(urlsplit(endpoint).netloc, timeout=60)
                upstream.request(self.command, self.path, body, passed)
                answer = upstream.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
                upstream.close()
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() == "transfer-encoding":
                    name, value = "Content-Length", len(content)
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    lock = threading.Lock()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.requests, proxy.fails = [], lambda number: False
        proxy.url = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(s3, s3_server, monkeypatch):
    with s3_proxy(s3_server.env["AWS_ENDPOINT_URL"]) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        yield running


def s3_folder(uri):
    return open_folder(uri, Patience(retries=3, timeout_seconds=30))


@contextmanager
def running_mlflow(database, artifacts):
    """Yield a tracking server for a SQLite file. It serves the models' files too."""
    (port,) = free_ports(1)
    # What `mlflow server` tells its workers. That command needs all of MLflow, which caps PyArrow.
    env = os.environ | {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{database}",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": str(artifacts),
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
    }
    command = [sys.executable, "-m", "flask", "--app", "mlflow.server:app", "run"]
    server = Server(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        lambda: socket.create_connection(("127.0.0.1", port)).close(),
        cwd=database.parent,
        env=env,
    )
    server.uri = f"http://127.0.0.1:{port}"
    server.start()
    try:
        yield server
    finally:
        server.stop()


class Cluster:
    """A Dask scheduler, to which one-thread workers can be added."""

    def __init__(self, stack, env):
        port, dashboard = free_ports(2)
        self.address, self._stack, self._env = f"tcp://127.0.0.1:{port}", stack, env
        self.scheduler = self._start(
            "scheduler", "--port", port, "--dashboard-address", f"127.0.0.1:{dashboard}"
        )

    def _start(self, role, *options):
        command = [
            sys.executable,
            "-m",
            f"distributed.cli.dask_{role}",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        process = subprocess.Popen(
            [*command, *map(str, options)], env=self._env, stderr=subprocess.DEVNULL
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def add_worker(self):
        return self._start(
            "worker",
            self.address,
            "--nthreads",
            1,
            "--no-nanny",
            "--dashboard-address",
            "127.0.0.1:0",
        )

    def wait_for(self, n_workers):
        import distributed

        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(n_workers)
