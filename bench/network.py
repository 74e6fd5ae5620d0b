"""Traffic through the sandbox's edge, beside the same traffic natively, with no route out."""

import os
import re
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import host
from host import BenchError
from measure import NATIVE, Setting, with_options

LOOPBACK = "127.0.0.1"
NAME, ADDRESS = "bench.test", "44.77.0.10"  # public to Stockade, and on our own loopback device
DOWNLOAD_BYTES = 1 << 30
KEPT_FILE = "/dev/shm/download"  # on a tmpfs of our own, and inside on the sandbox's
LOAD_SECONDS = 3
CONNECTIONS = 10_000
DESCRIPTORS = 3 * CONNECTIONS  # with fewer than two for each, egress detaches idle ones

NGINX = """
daemon off; master_process off; pid nginx.pid;
events {{ worker_connections {connections}; }}
http {{
    access_log off; sendfile on; keepalive_requests 100000000; keepalive_timeout 600;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen {port} backlog=4096; root .; }}
}}
"""

# Opens every connection before it uses any, and prints how many answer.
HOLD = """
import socket, sys

name, port, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
address = socket.gethostbyname(name), port
clients = [socket.create_connection(address) for _ in range(count)]
for client in clients:
    client.sendall(f"HEAD /page HTTP/1.1\\r\\nHost: {name}\\r\\n\\r\\n".encode())
print(sum(client.recv(1024).startswith(b"HTTP/1.1 200") for client in clients))
"""


@dataclass
class Rates:
    samples: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


# By job, then by contender.
NetworkResults = dict[str, dict[str, Rates]]


def output_of(command: list[str]) -> str:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        raise BenchError(f"status {result.returncode}: {result.stderr[-300:]!r}")
    return result.stdout


def answers(port: int) -> bool:
    try:
        # Not create_connection, whose codec may be out of reach once root is dropped.
        with socket.socket() as client:
            client.connect((LOOPBACK, port))
            client.sendall(b"HEAD /page HTTP/1.0\r\n\r\n")
            return client.recv(1024).startswith(b"HTTP/1.1 200")
    except ConnectionError:
        return False


@contextmanager
def nginx(prefix: list[str]) -> Iterator[int]:
    """Serves the current directory, and yields the host's port."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    Path("nginx.conf").write_text(NGINX.format(port=port, connections=2 * CONNECTIONS))
    command = [find("nginx"), "-p", os.getcwd(), "-c", "nginx.conf", "-e", "stderr"]
    try:
        host.spawn(with_options(prefix, "-p", f"{port}:{port}") + command, sys.stderr.fileno())
        while not answers(port):
            time.sleep(0.01)
        yield port
    finally:
        host.end_children()


def find(program: str) -> str:
    if path := shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin"):
        return path
    raise BenchError(f"the network mode needs {program}; install it")


def download(prefix: list[str], name: str, keep: bool = False) -> float:
    with nginx([]) as port, ExitStack() as stack:
        stack.callback(Path(KEPT_FILE).unlink, missing_ok=True)
        target = KEPT_FILE if keep else os.devnull
        curl = [find("curl"), "-qfsS", "-o", target, "-w", "%{size_download} %{speed_download}"]
        command = [*with_options(prefix, "--allow", name), *curl, f"{name}:{port}/bulk"]
        size, speed = output_of(command).split()
    if int(size) != DOWNLOAD_BYTES:
        raise BenchError(f"got {size} bytes of {DOWNLOAD_BYTES}")
    return float(speed) / (1 << 20)


def load(prefix: list[str]) -> float:
    with nginx(prefix) as port:
        url = f"http://{LOOPBACK}:{port}/page"
        text = output_of([find("wrk"), "-t1", "-c64", f"-d{LOAD_SECONDS}s", url])
    rate = re.search(r"Requests/sec: *([0-9.]+)", text)
    if not rate or "Socket errors" in text or "Non-2xx" in text:
        raise BenchError(f"wrk said {text!r}")
    return float(rate[1])


def hold(server: list[str], client: list[str], name: str) -> float:
    with nginx(server) as port:
        start = time.perf_counter()
        command = ["python3", "-c", HOLD, name, str(port), str(CONNECTIONS)]
        held = int(output_of(with_options(client, "--allow", name) + command))
        seconds = time.perf_counter() - start
    if held != CONNECTIONS:
        raise BenchError(f"only {held} connections answered")
    return held / seconds


JOBS: dict[str, Callable[[list[str]], float]] = {
    "download by name, MiB/s": lambda prefix: download(prefix, NAME),
    "download by address, MiB/s": lambda prefix: download(prefix, ADDRESS),
    "download by name to a tmpfs, MiB/s": lambda prefix: download(prefix, NAME, keep=True),
    "nginx under wrk, requests/s": load,
    f"{CONNECTIONS:,} held, out by name, opened/s": lambda prefix: hold([], prefix, NAME),
    f"{CONNECTIONS:,} held, out by address, opened/s": lambda prefix: hold([], prefix, ADDRESS),
    f"{CONNECTIONS:,} held, in, opened/s": lambda prefix: hold(prefix, [], LOOPBACK),
}


def enter_own_network() -> None:
    """Lasts for the rest of the process. Call it before giving up root."""
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    from tests.e2e import namespace

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(hard, DESCRIPTORS),) * 2)
    namespace.enter(ADDRESS)
    # The file must keep its name while it is mounted, so it goes on a tmpfs that ends with us.
    namespace.make_private("/dev/shm")
    hosts = Path("/dev/shm/hosts")
    hosts.write_text(f"{LOOPBACK} localhost\n{ADDRESS} {NAME}\n")
    hosts.chmod(0o644)
    namespace.cover("/etc/hosts", hosts)


def prepare(stack: ExitStack) -> None:
    shutil.rmtree("out", ignore_errors=True)
    stack.callback(os.chdir, os.getcwd())
    os.mkdir("out")
    os.chdir("out")
    Path("page").write_bytes(b"x" * 1024)
    with open("bulk", "wb") as bulk:
        bulk.truncate(DOWNLOAD_BYTES)
    stack.callback(os.unlink, "bulk")


def measure_network(setting: Setting) -> NetworkResults:
    """The first round warms the caches, and is not counted."""
    names = [name for name in setting.contenders if name in (NATIVE, "stockade")]
    results = {job: {name: Rates() for name in names} for job in JOBS}
    with ExitStack() as stack:
        prepare(stack)
        for job, row in results.items():
            print(f"running {job}", file=sys.stderr)
            for counted in [False] + [True] * setting.runs:
                for name, rates in row.items():
                    if rates.error:
                        continue
                    try:
                        with host.time_limit(setting.timeout):
                            rate = JOBS[job](setting.contenders[name])
                        rates.samples += [rate] * counted
                    except (BenchError, OSError) as error:
                        rates.error = str(error)
    return results
