"""A small Internet for tests of the network policy, with real servers and no route out.

The first LabTest moves the whole test process into namespaces of its own, so give such tests
files of their own. In there, dnsmasq is the host's resolver, and the lab's CA is the only one in
the host's bundle. Servers run as the test's user, and end with the process.
"""

import atexit
import contextlib
import functools
import http.server
import json
import os
import re
import select
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import unittest
from pathlib import Path

import namespace
from harness import AS_USER, GID, PATH, TIMEOUT, UID, SandboxTest, remove_tree, wait_until
from servers import serve, serve_during

# Stockade must class these as public. They are on the lab's loopback device, and lead nowhere else.
WEB, OTHER, DENIED, RESOLVER = "44.77.0.10", "44.77.0.11", "44.77.0.12", "44.77.0.53"
WEB6 = "2a0f:5ca1::10"
NAMES = {
    "allowed.test": WEB,
    "api.allowed.test": WEB,
    "refused.test": WEB,  # shares an address with an allowed name, as on a CDN
    "other.test": OTHER,
    "denied.test": DENIED,
    "six.test": WEB6,
    "loopback.test": "127.0.0.1",
    "moving.test": WEB,
}
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
HELLO = "hello from the lab\n"

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    log_format lab '$server_addr $host $request_uri';
    access_log access.log lab;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    client_max_body_size 0;
    types {{ text/html html; }}
    server {{
        listen 80; listen [::]:80; listen 443 ssl http2; listen [::]:443 ssl http2;
        ssl_certificate server.pem;
        ssl_certificate_key server.key;
        root www;
        location = /flush {{ access_log off; return 204; }}
        location = /redirect {{ return 302 $arg_to; }}
        location ~ ^/(echo|git/) {{
            proxy_pass http://127.0.0.1:{port};
            proxy_set_header Host $http_host;
        }}
    }}
}}
"""


class Application(http.server.BaseHTTPRequestHandler):
    """Behind nginx. /git/ is git's own server; /echo records the headers and sends them back."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/git/"):
            reply = self.git(body)
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            the_lab().echoed.append(headers)
            reply = b"Content-Type: application/json\r\n\r\n" + json.dumps(headers).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

    def do_POST(self):
        self.do_GET()

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(the_lab().root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        return the_lab().run("git", "http-backend", input=body, variables=variables)

    def log_message(self, *_):
        pass


def listens(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def address_of(name):
    with contextlib.suppress(socket.gaierror):
        return socket.getaddrinfo(name, None)[0][4][0]
    return None


class Lab:
    """`www` is what nginx serves, on ports 80 and 443 of every address; `ca` signed its key."""

    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="stockade-lab-")).resolve()
        atexit.register(remove_tree, self.root)
        self.root.chmod(0o755)
        os.chown(self.root, UID, GID)
        self.www, self.ca = self.root / "www", self.root / "ca.pem"
        self.names, self.echoed = dict(NAMES), []
        self.shell("mkdir www")
        self.write("www/hello", HELLO)
        self.make_certificates()
        self.cover_host_files()
        self.dnsmasq = self.start_dnsmasq()
        self.write("nginx.conf", NGINX.format(port=serve(Application).server_address[1]))
        self.start(443, "nginx", "-p", self.root, "-c", "nginx.conf", "-e", "stderr")

    def write(self, name, text):
        path = self.root / name
        path.write_text(text)
        path.chmod(0o644)
        return path

    def settings(self, variables=None):
        env = {"PATH": PATH, "HOME": str(self.root), **(variables or {})}
        return {"cwd": self.root, "env": env, "umask": 0o022, **AS_USER}

    def run(self, *command, variables=None, input=b""):
        settings = {"capture_output": True, "timeout": TIMEOUT, **self.settings(variables)}
        result = subprocess.run(command, input=input, check=False, **settings)
        if result.returncode:
            raise AssertionError(f"{command}: {result.stderr.decode()}")
        return result.stdout

    def shell(self, script):
        """Runs a script as the user, in the lab's directory."""
        return self.run("bash", "-ec", script).decode()

    def start(self, port, *command, address=WEB):
        """Starts a server, and waits until it listens."""
        log = self.root / f"{port}.log"
        with log.open("w") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            server = subprocess.Popen(command, **streams, **self.settings())
        atexit.register(server.wait)
        atexit.register(server.terminate)
        wait_until(lambda: listens(address, port) or server.poll() is not None, command[0])
        if server.poll() is not None:
            raise AssertionError(f"{command[0]} ended: {log.read_text()}")
        return server

    def make_certificates(self):
        names = [f"DNS:{name}" for name in NAMES] + [f"IP:{ip}" for ip in (WEB, OTHER, WEB6)]
        self.shell(f"""
            new='openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
            $new -subj '/CN=Lab CA' -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign
            $new -subj /CN=lab -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \\
                -addext basicConstraints=CA:FALSE -addext subjectAltName={",".join(names)}
        """)

    def tls(self):
        """The context for a test's own TLS server, good for every name in NAMES."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.root / "server.pem", self.root / "server.key")
        return context

    def cover_host_files(self):
        files = {
            "resolv.conf": f"nameserver {RESOLVER}\n",
            "hosts": f"127.0.0.1 localhost listed.test {socket.gethostname()}\n::1 localhost\n",
            "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
            "passwd": f"tester:x:{UID}:{GID}::{self.root}:/bin/sh\n"
            + Path("/etc/passwd").read_text(),
        }
        for name, text in files.items():
            namespace.cover(f"/etc/{name}", self.write(name, text))
        namespace.cover(BUNDLE, self.ca)
        # A cache daemon would resolve names outside the lab.
        namespace.cover("/var/run/nscd/socket", self.write("empty", ""))

    def write_names(self):
        self.write("names", "".join(f"{ip} {name}\n" for name, ip in self.names.items()))

    def start_dnsmasq(self):
        self.write_names()
        return self.start(
            53,
            *("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
            *("--bind-interfaces", f"--listen-address={RESOLVER}", "--local=/#/", "--log-queries"),
            *(f"--log-facility={self.root}/dns.log", f"--addn-hosts={self.root}/names"),
            *("--user=tester", "--txt-record=allowed.test,lab text"),
            "--txt-record=other.test" + 3 * ("," + 200 * "x"),
            address=RESOLVER,
        )

    def point(self, name, address):
        """Changes what a name resolves to. Answers have no time to live."""
        self.names[name] = address
        self.write_names()
        self.dnsmasq.send_signal(signal.SIGHUP)
        wait_until(lambda: address_of(name) == address, f"{name} to move")

    def queries(self):
        """Every (type, name) that the DNS server was ever asked."""
        address_of("flush.test")  # it answers in order, so earlier queries are logged by now
        found = re.findall(r"query\[(.*?)\] (.*) from ", (self.root / "dns.log").read_text())
        return [(kind, name.lower()) for kind, name in found if name != "flush.test"]

    def requests(self):
        """Every (server address, host, path) that nginx ever served."""
        # It logs a request after answering it, but before its one process takes the next.
        with socket.create_connection((WEB, 80), TIMEOUT) as flush:
            flush.sendall(b"GET /flush HTTP/1.0\r\n\r\n")
            flush.recv(1024)
        return [tuple(line.split()) for line in (self.root / "access.log").read_text().splitlines()]


@functools.cache
def the_lab():
    missing = [
        name for name in ("dnsmasq", "nginx", "openssl") if not shutil.which(name, path=PATH)
    ]
    if missing:
        raise unittest.SkipTest(f"not installed: {', '.join(missing)}")
    try:
        namespace.enter(WEB, OTHER, DENIED, RESOLVER, WEB6)
    except OSError as error:
        raise unittest.SkipTest(f"cannot make a network namespace: {error}") from error
    return Lab()


class LabTest(SandboxTest):
    """Its commands, native or sandboxed, see only the lab's network."""

    def setUp(self):
        self.lab = the_lab()
        namespace.assert_no_way_out()
        super().setUp()
        self.earlier_queries = len(self.lab.queries())
        self.earlier_requests = len(self.lab.requests())
        self.lab.echoed.clear()

    def names_asked(self):
        """The names that reached the DNS server during this test."""
        return {name for _, name in self.lab.queries()[self.earlier_queries :]}

    def requests_served(self):
        """The (server address, host, path) of each request to nginx during this test."""
        return self.lab.requests()[self.earlier_requests :]

    def serve(self, *arguments, **keywords):
        return serve_during(self, *arguments, **keywords)

    def listener(self, address, kind=socket.SOCK_STREAM):
        """A socket that never answers, for `assert_untouched`, and its port."""
        server = self.closing(
            socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        )
        server.bind((address, 0))
        if kind == socket.SOCK_STREAM:
            server.listen()
        return server, server.getsockname()[1]

    def closing(self, thing):
        self.addCleanup(thing.close)
        return thing

    def assert_untouched(self, *listeners):
        self.assertEqual(select.select(listeners, [], [], 0)[0], [])

    def assert_refused(self, result, name):
        """The command failed by itself, and Stockade told the user what it had refused."""
        self.assertNotIn(result.returncode, (0, 124, 125), result.stdout + result.stderr)
        self.assertRegex(result.stderr, rf"stockade: .*{re.escape(name)}")
