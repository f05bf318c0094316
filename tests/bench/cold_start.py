#!/usr/bin/env python3
"""Times each function from process start to its first reply, with its memory and its zip's size.

    tests/bench/cold_start.py SPRAG ZIPS [ROUNDS]

Run it from the source's root, with cargo lambda and openssl on PATH. ZIPS holds NAME/bootstrap.zip,
built for this machine. Each first request is real work: the function reads its keys and the table
over TLS. This script stands in for Lambda and AWS, and its own time is counted against the function.
"""

import http.client
import json
import os
import queue
import shlex
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

MOST_MS, MOST_MEMORY_MB, MOST_ZIP_MB = 25, 30, 8
NOTES = "{name: notes, events: {note: {}}, states: {open: {gate: {}, on: {note: {}}}}}"
Json = dict[str, Any]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("content-length", 0)))

    def reply(self, status: int, body: bytes, headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {"content-length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Aws(Handler):
    """Secrets Manager, and the way to the table of `sprag dev`."""

    env: ClassVar[dict[str, str]] = {}

    def do_POST(self) -> None:
        body, target = self.body(), self.headers["x-amz-target"]
        if target.startswith("secretsmanager"):
            secret = self.env[json.loads(body)["SecretId"].removeprefix("bench/")]
            return self.reply(200, json.dumps({"SecretString": secret}).encode())
        store = urlsplit(self.env["AWS_ENDPOINT_URL"])
        connection = http.client.HTTPConnection(store.netloc)
        connection.request("POST", store.path + "/", body, {"x-amz-target": target})
        answer = connection.getresponse()
        self.reply(answer.status, answer.read())
        connection.close()


class Lambda(Handler):
    """The runtime API, with one event for each process."""

    events: ClassVar[dict[str, Json]] = {}
    replies: ClassVar[queue.Queue[tuple[float, Json]]] = queue.Queue()

    def do_GET(self) -> None:
        event = self.events.pop(self.path.split("/")[1], None)
        if event is None:
            return
        headers = {"lambda-runtime-aws-request-id": "1", "lambda-runtime-deadline-ms": "9" * 13}
        self.reply(200, json.dumps(event).encode(), headers)

    def do_POST(self) -> None:
        reply = json.loads(self.body())
        at = time.perf_counter()
        self.reply(202, b"")
        self.replies.put((at, reply))


class Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        """Every function is killed with its connections open."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def serve(handler: type[Handler], tls: ssl.SSLContext | None = None) -> str:
    server = Server(("127.0.0.1", 0), handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def certificate(folder: Path) -> ssl.SSLContext:
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=bench"
    make += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run(make.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context


@contextmanager
def deployment(sprag: str, folder: Path) -> Iterator[dict[str, str]]:
    """Starts the table, and gives the environment of a function on Lambda."""
    command = [sprag, "--data", str(folder), "dev", "--lambda", "--port", "0"]
    command += ["--", "--only-lambda-apis", "--concurrency=1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as dev:
        try:
            assert dev.stdout and dev.stdout.readline(), "sprag dev --lambda did not start"
            pairs = shlex.split((folder / "store/lambda.env").read_text())
            Aws.env.update(pair.partition("=")[::2] for pair in pairs)
            yield Aws.env | {
                "AWS_ENDPOINT_URL": "https://" + serve(Aws, certificate(folder)),
                "AWS_CA_BUNDLE": str(folder / "cert.pem"),
                "AWS_LAMBDA_RUNTIME_API": "http://" + serve(Lambda),
                "AWS_LAMBDA_FUNCTION_NAME": "bench",
                "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
                "AWS_LAMBDA_FUNCTION_VERSION": "1",
                "SPRAG_VAULT": "bench/",
            }
        finally:
            dev.terminate()


def request(method: str, path: str, body: str = "") -> Json:
    event: Json = json.loads(Path("infra/events/start.json").read_text())
    event["headers"]["authorization"] = "Bearer " + Aws.env["SPRAG_TOKEN"]
    event["requestContext"]["http"]["method"] = method
    return event | {"rawPath": path, "body": body}


def cold(program: Path, env: dict[str, str], event: Json) -> tuple[float, float, Json]:
    """Milliseconds to the reply, peak memory in MB, and the reply."""
    # Under a path of its own, so that a killed process's last request cannot take the event.
    own = os.urandom(8).hex()
    Lambda.events[own] = event
    env = env | {"AWS_LAMBDA_RUNTIME_API": f"{env['AWS_LAMBDA_RUNTIME_API']}/{own}"}
    began = time.perf_counter()
    with subprocess.Popen([program], env=env, stdout=subprocess.DEVNULL) as process:
        try:
            ended, reply = Lambda.replies.get(timeout=30)
            status = Path(f"/proc/{process.pid}/status").read_text()
        finally:
            process.kill()
    assert reply.get("statusCode") in (200, 201) or reply.get("batchItemFailures") == [], reply
    return (ended - began) * 1000, int(status.split("VmHWM:")[1].split()[0]) / 1024, reply


def main(sprag: str, zips: str, rounds: str = "21") -> int:
    with tempfile.TemporaryDirectory() as scratch, deployment(sprag, Path(scratch)) as env:
        programs, sizes = {}, {}
        for file in sorted(Path(zips).glob("*/bootstrap.zip")):
            name = file.parent.name
            programs[name] = Path(zipfile.ZipFile(file).extract("bootstrap", f"{scratch}/{name}"))
            sizes[name] = file.stat().st_size / 1e6
            programs[name].chmod(0o755)
        os.sync()
        start = request("POST", "/v1/workflows/notes/runs", "{}")
        cold(programs["manage"], env, request("PUT", "/v1/workflows/notes", NOTES))
        run = json.loads(cold(programs["start"], env, start)[2]["body"])["id"]
        params = 'with: {repos: "https://git.test/a", runner: opencode, model: a/b}'
        big = f"{{name: big, extends: plan-code-review, {params}}}"
        cold(programs["manage"], env, request("PUT", "/v1/workflows/big", big))
        gate, alarm = f"/v1/runs/{run}/gates/open", json.dumps({"run": run})
        events: dict[str, Callable[[int], Json]] = {
            "start": lambda _: start,
            "poll": lambda _: request("GET", f"/v1/runs/{run}"),
            "gate-answer": lambda n: request("POST", gate, f'{{"visit": {n}, "event": "note"}}'),
            "manage": lambda _: request("GET", "/v1/workflows/big"),
            "wake": lambda _: {"Records": [{"messageId": "1", "body": alarm}]},
        }
        print(f"{'function':16}{'zip MB':>8}{'median ms':>11}{'worst ms':>10}{'peak MB':>9}")
        met = max(sizes.values()) <= MOST_ZIP_MB
        for name, program in programs.items():
            print(f"{name:16}{sizes[name]:8.1f}", end="" if name in events else "\n")
            if name in events:
                tries = [cold(program, env, events[name](n + 1)) for n in range(int(rounds))]
                times, memory = [one[0] for one in tries], max(one[1] for one in tries)
                print(f"{statistics.median(times):11.1f}{max(times):10.1f}{memory:9.1f}")
                met &= statistics.median(times) <= MOST_MS and memory <= MOST_MEMORY_MB
        print(
            f"{MOST_MS} ms, {MOST_MEMORY_MB} MB, {MOST_ZIP_MB} MB zip:", "met" if met else "MISSED"
        )
        return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
