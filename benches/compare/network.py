"""HTTPS against a server on the loopback, beside a native process."""

import contextlib
import http.server
import multiprocessing
import ssl
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from .contenders import Worker, process
from .report import Report, duration
from .timing import race, timed

BODIES = {"/short": b"hello", "/large": bytes(100_000_000)}
ONE_REQUEST = "import requests\nprint(requests.get('https://{}/short').text)"
DOWNLOAD = """import shutil, urllib.request
shutil.copyfileobj(urllib.request.urlopen('https://{}/large'), open('/dev/null', 'wb'))
print(1)"""


class Handler(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(BODIES[self.path])))
        self.end_headers()
        self.wfile.write(BODIES[self.path])


@contextlib.contextmanager
def serving(directory: Path) -> Iterator[str]:
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out own.pem -subj /CN=bench"
    subprocess.run(
        ["openssl", *make.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=directory,
        check=True,
        capture_output=True,
    )
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), http.server.HTTPServer(("127.0.0.1", 0), Handler)
    context.load_cert_chain(directory / "own.pem", directory / "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    child = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    child.start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        child.kill()


def measure(report: Report, new_worker: Callable[[str], Worker], directory: Path) -> None:
    """`new_worker` takes a configuration, and has requests from the data pack."""
    directory.mkdir()
    with serving(directory) as place:
        worker = new_worker(f'[network]\nallow = ["{place}"]\ncertificates = "{directory}/own.pem"')
        trust = [f"{name}={directory}/own.pem" for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
        entrants = {"fumehood": worker.batch(), "native": timed(process("env", *trust, sys.executable, "-c"))}
        short = race(ONE_REQUEST.format(place), "hello", entrants, rounds=5).values()
        large = race(DOWNLOAD.format(place), "1", entrants, rounds=5).values()
    (ours, theirs), (our_download, their_download) = short, large
    report.goal("Network, one HTTPS request with requests: as fast as native", theirs.median / ours.median, at_least=5)
    report.goal("Network, a download of 100 MB: native's time", our_download.median / their_download.median, at_most=3)
    rows = [
        [name, *(duration(it.median) for it in times)] for name, times in (("one request", short), ("100 MB", large))
    ]
    report.table("HTTPS on the loopback", ["Median", "fumehood", "Native"], rows)
