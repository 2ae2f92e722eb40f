"""Emulators of GCS and S3, each behind a relay that counts traffic and can drop a connection."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

HOST = "127.0.0.1"
BUCKET = "bkt"
_PIECE_BYTES = 1 << 16


def put(path, data):
    with FileSystems.create(path, compression_type=CompressionTypes.UNCOMPRESSED) as stream:
        stream.write(data)
    return path


def get(path):
    with FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as stream:
        return stream.read()


def names(folder):
    """Returns the name of everything under a folder, temporary files included."""
    found = FileSystems.match([f"{folder}/**"])[0].metadata_list
    return sorted(file.path.removeprefix(f"{folder}/") for file in found)


class Relay(ThreadingHTTPServer):
    """Passes requests on to an emulator.

    `fetched` counts the bytes of objects that left the relay, whether or not the client used them.
    The next `drops` downloads are cut halfway. If `hides_drops` is set they also state no length,
    so that the client cannot tell.
    """

    request_queue_size = 128

    def __init__(self, port):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.lock = threading.Lock()
        self._port = port
        self._turn = threading.Lock()  # The GCS emulator serves one request at a time.
        self.reset()

    def reset(self):
        self.requests = self.fetched = self.drops = 0
        self.hides_drops = False

    def ask(self, method, path, body=b"", headers=()):
        connection = http.client.HTTPConnection(HOST, self._port, timeout=120)
        with self._turn, contextlib.closing(connection):
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            return response, response.read()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        server = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {key: value for key, value in self.headers.items() if key != "Expect"}
        response, body = server.ask(self.command, self.path, sent, headers)
        is_download = "Range" in self.headers
        omitted = {"connection"}
        with server.lock:
            server.requests += 1
            if is_download and body and server.drops:
                server.drops -= 1
                body = body[: len(body) // 2]
                if server.hides_drops:
                    omitted.add("content-length")

        self.send_response_only(response.status)
        for key, value in response.getheaders():
            if key.lower() not in omitted:
                self.send_header(key, value)
        self.send_header("Connection", "close")
        self.end_headers()
        # S3's client asks for all the rest of an object, and hangs up when it has enough.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * _PIECE_BYTES)
        with contextlib.suppress(ConnectionError):
            for at in range(0, len(body), _PIECE_BYTES):
                piece = body[at : at + _PIECE_BYTES]
                with server.lock:
                    server.fetched += len(piece) * is_download
                self.wfile.write(piece)

    do_DELETE = do_GET = do_HEAD = do_PATCH = do_POST = do_PUT = relay


@contextlib.contextmanager
def gcs(folder):
    """Yields the relay, and the environment variables that lead clients to it."""
    credentials = folder / "credentials.json"
    placeholders = dict.fromkeys(["client_id", "client_secret", "refresh_token", "token"], "x")
    user = {"type": "authorized_user", "expiry": "2999-01-01T00:00:00Z", **placeholders}
    credentials.write_text(json.dumps(user))
    command = ["gcp_storage_emulator", "start", "--in-memory", "--default-bucket", BUCKET]
    with _emulator(command, folder) as relay:
        variables = {
            "STORAGE_EMULATOR_HOST": relay.url,
            "GOOGLE_CLOUD_PROJECT": "test",
            "GOOGLE_APPLICATION_CREDENTIALS": str(credentials),
        }
        yield relay, variables


@contextlib.contextmanager
def s3(folder):
    """Yields the relay, and the environment variables that lead clients to it."""
    with _emulator(["moto.server"], folder) as relay:
        relay.ask("PUT", f"/{BUCKET}")
        variables = {
            "AWS_ENDPOINT_URL": relay.url,
            "AWS_ACCESS_KEY_ID": "x",
            "AWS_SECRET_ACCESS_KEY": "x",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        yield relay, variables


@contextlib.contextmanager
def _emulator(command, folder):
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    log = folder / "emulator.log"
    with log.open("w") as output, Relay(port) as relay:
        arguments = [sys.executable, "-m", *command, "-H", HOST, "--port", str(port)]
        process = subprocess.Popen(arguments, cwd=folder, stdout=output, stderr=output)
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            _await(process, port, log)
            yield relay
        finally:
            relay.shutdown()
            process.kill()
            process.wait()


def _await(process, port, log):
    for _ in range(600):
        if process.poll() is not None:
            break
        with contextlib.suppress(ConnectionError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.2)
    raise RuntimeError(f"the emulator did not start:\n{log.read_text()}")
