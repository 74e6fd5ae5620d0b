"""--secret: the server gets the real value, and nothing in the sandbox ever holds it."""

import base64
import contextlib
import gzip
import hashlib
import http.server
import json
import os
import re
import secrets
import unittest
from pathlib import Path

from harness import IS_ROOT, descendants, needs, not_sanitized
from lab import WEB, LabTest
from lab_services import git_repository

OPTIONS = ("--allow", "allowed.test", "--allow", "other.test", "--secret", "TOKEN@allowed.test")
CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
ECHO = "https://allowed.test/echo"
PAGE = 4096


class Service(http.server.BaseHTTPRequestHandler):
    """Sends the header `Key` back in the ways that nginx will not."""

    protocol_version = "HTTP/1.1"
    tls = None

    def setup(self):
        self.request = self.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def begin(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def do_POST(self):
        """Answers each chunk before it reads the next, in chunks of one byte."""
        self.begin(200, Transfer_Encoding="chunked")
        while size := int(self.rfile.readline(), 16):
            line = self.rfile.read(size + 2)[:-2] + self.headers["Key"].encode() + b"\n"
            for byte in line:
                self.wfile.write(b"1\r\n%c\r\n" % byte)
        self.rfile.readline()
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        key = self.headers["Key"].encode()
        if self.headers["Upgrade"] == "websocket":
            self.begin(101, Connection="Upgrade", Upgrade="websocket")
            text = self.rfile.read(8)[6:] + key
            self.wfile.write(bytes([0x81, len(text)]) + text)
            self.close_connection = True
        else:
            body = gzip.compress(key)
            self.begin(200, Content_Encoding="gzip", Content_Length=len(body))
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def touched_ranges(pid):
    """The runs of pages that a process has in memory. Reading the others would allocate them."""
    with Path(f"/proc/{pid}/pagemap").open("rb", buffering=0) as pagemap:
        pattern = r"^(\w+)-(\w+) .*?^Rss: +(\d+)"
        smaps = Path(f"/proc/{pid}/smaps").read_text()
        for start, end, resident_kib in re.findall(pattern, smaps, re.M | re.S):
            page, last, left = int(start, 16) // PAGE, int(end, 16) // PAGE, int(resident_kib) // 4
            while left > 0 and page < last:
                count = min(last - page, 1 << 16)
                top_bytes = os.pread(pagemap.fileno(), count * 8, page * 8)[7::8]
                for run in re.finditer(rb"[\x80-\xff]+", top_bytes):
                    yield (page + run.start()) * PAGE, len(run[0]) * PAGE
                    left -= len(run[0])
                page += count


def memory_holds(pid, *texts):
    """Those of `texts` that are in the memory of a process."""
    found = set()
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for start, length in touched_ranges(pid):
            with contextlib.suppress(OSError):  # such as the kernel's own pages
                data = os.pread(memory.fileno(), length, start)
                found.update(text for text in texts if text.encode() in data)
    return found


@needs("curl")
class Secrets(LabTest):
    def setUp(self):
        super().setUp()
        self.token = self.env["TOKEN"] = f"real-{secrets.token_hex(16)}"
        self.stars = "*" * len(self.token)

    def authorizations(self):
        return [headers.get("authorization") for headers in self.lab.echoed]

    def assert_swapped(self, output):
        self.assertEqual(self.authorizations(), [f"Bearer {self.token}"])
        self.assertEqual(json.loads(output)["authorization"], f"Bearer {self.stars}")

    def service(self):
        return self.serve(type("Service", (Service,), {"tls": self.lab.tls()}), WEB)

    def test_the_server_gets_the_value_and_its_echo_is_masked(self):
        self.assert_swapped(self.sh(f"{CURL} --compressed {ECHO}", *OPTIONS))

    def test_another_host_and_plain_http_get_the_placeholder(self):
        script = f"echo $TOKEN; {CURL} https://other.test/echo http://allowed.test/echo"
        placeholder = self.sh(script, *OPTIONS).split()[0]
        self.assertRegex(placeholder, "^stockade-secret-[0-9a-f]{32}$")
        self.assertEqual(self.authorizations(), [f"Bearer {placeholder}"] * 2)

    def test_basic_credentials(self):
        output = self.sh(f'curl -sS -u "me:$TOKEN" {ECHO}', *OPTIONS)
        encoded = base64.b64encode(f"me:{self.token}".encode()).decode()
        self.assertEqual(self.authorizations(), [f"Basic {encoded}"])
        self.assertRegex(json.loads(output)["authorization"], r"^Basic bWU6\*+=*$")

    def test_every_request_of_a_connection_is_swapped(self):
        script = f"{CURL} -w '%{{num_connects}} ' -o /dev/null -o /dev/null {ECHO} {ECHO}"
        self.assertEqual(self.sh(script, *OPTIONS), "1 0 ")
        self.assertEqual(self.authorizations(), [f"Bearer {self.token}"] * 2)

    def test_large_bodies_pass_both_ways(self):
        data = os.urandom(8 << 20)
        (self.lab.www / "large").write_bytes(data)
        (self.lab.www / "large").chmod(0o644)
        script = f"""
            {CURL} https://allowed.test/large | tee /tmp/large | sha256sum
            {CURL} -H 'Transfer-Encoding: chunked' --data-binary @/tmp/large {ECHO}
        """
        self.assertIn(hashlib.sha256(data).hexdigest(), self.sh(script, *OPTIONS))
        self.assertEqual(self.lab.echoed[0]["content-length"], str(len(data)))

    def test_python_with_strict_checks(self):
        program = f"""if True:
            import os, ssl, urllib.request as r
            context = ssl.create_default_context()
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            headers = {{"Authorization": "Bearer " + os.environ["TOKEN"]}}
            print(r.urlopen(r.Request("{ECHO}", headers=headers), context=context).read().decode())
        """
        self.assert_swapped(self.python(program, *OPTIONS))

    def test_python_requests(self):
        if self.native("python3", "-c", "import pip").returncode:
            self.skipTest("not installed: pip, which carries a copy of requests")
        program = f"""if True:
            import os
            from pip._vendor import requests
            headers = {{"Authorization": "Bearer " + os.environ["TOKEN"]}}
            print(requests.get("{ECHO}", headers=headers).text)
        """
        self.assert_swapped(self.python(program, *OPTIONS))

    @needs("node")
    def test_node(self):
        self.write(
            "get.mjs",
            f"""const headers = {{authorization: "Bearer " + process.env.TOKEN}};
            console.log(await (await fetch("{ECHO}", {{headers}})).text());""",
        )
        self.assert_swapped(self.sh("node get.mjs", *OPTIONS))

    @needs("go")
    def test_go(self):
        self.write(
            "get.go",
            f"""package main
            import ("io"; "net/http"; "os")
            func main() {{
                request, _ := http.NewRequest("GET", "{ECHO}", nil)
                request.Header.Set("Authorization", "Bearer " + os.Getenv("TOKEN"))
                response, err := http.DefaultClient.Do(request)
                if err != nil {{ panic(err) }}
                io.Copy(os.Stdout, response.Body)
            }}""",
        )
        self.succeed(self.native("go", "build", "get.go", timeout=200))
        self.assert_swapped(self.sh("./get", *OPTIONS))

    @needs("git")
    def test_git(self):
        git_repository()
        script = "git clone -q https://me:$TOKEN@allowed.test/git/demo; cat demo/README"
        self.assertEqual(self.sh(script, *OPTIONS), "cloned\n")

    def converse(self, request, steps):
        """Runs `steps` with a connection `tls` to the service, on which `request` has begun."""
        program = f"""if True:
            import http.client, os, socket, ssl
            plain = socket.create_connection(("allowed.test", {self.service()}))
            tls = ssl.create_default_context().wrap_socket(plain, server_hostname="allowed.test")
            tls.sendall({request!r} + b"Host: allowed.test\\r\\n")
            tls.sendall(b"Key: %s\\r\\n\\r\\n" % os.environb[b"TOKEN"])
            response = http.client.HTTPResponse(tls)
            response.begin()
            {steps}
        """
        return self.python(program, *OPTIONS)

    def test_a_stream_arrives_line_by_line(self):
        steps = r"""
            for word in b"one", b"two":
                tls.sendall(b"3\r\n%s\r\n" % word)
                print(response.readline().decode(), end="")
            tls.sendall(b"0\r\n\r\n")
            assert response.read() == b""
        """
        output = self.converse(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n", steps)
        self.assertEqual(output, f"one{self.stars}\ntwo{self.stars}\n")

    def test_a_websocket_passes(self):
        steps = r"""
            tls.sendall(b"\x81\x82\0\0\0\0hi")
            print(response.status, response.fp.read(response.fp.read(2)[1]).decode())
        """
        request = b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        self.assertEqual(self.converse(request, steps), f"101 hi{self.stars}\n")

    def assert_curl_refused(self, arguments, reason):
        result = self.sandbox(*OPTIONS, "sh", "-c", f"{CURL} {arguments}")
        self.assert_refused(result, reason)
        self.assertEqual(result.stdout, "")
        self.assertNotIn(self.token, result.stderr)
        self.assertEqual(self.requests_served(), [])

    def test_a_compressed_response_is_refused(self):
        url = f"https://allowed.test:{self.service()}/"
        self.assert_curl_refused(f'-H "Key: $TOKEN" {url}', "compressed")

    def test_another_host_inside_the_tls_is_refused(self):
        self.assert_curl_refused(f"-H 'Host: refused.test' {ECHO}", "refused.test")

    def test_ambiguous_framing_is_refused(self):
        headers = "-H 'Transfer-Encoding: chunked' -H 'Content-Length: 1'"
        self.assert_curl_refused(f"{headers} -d x {ECHO}", "ambiguous framing")

    def test_a_server_that_the_host_does_not_trust_gets_nothing(self):
        script = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=else -keyout else.key"
        bundle = self.write(self.home / "else.pem", self.lab.shell(script))
        self.env["SSL_CERT_FILE"] = str(bundle)
        self.assert_curl_refused(f"--insecure {ECHO}", "certificate is not trusted")

    @unittest.skipUnless(IS_ROOT, "only root can read the memory of the sandbox's processes")
    @not_sanitized("there are terabytes of shadow memory to search")
    def test_no_memory_in_the_sandbox_holds_the_value(self):
        script = f'echo $TOKEN; reply=$({CURL} {ECHO}); echo "$reply"; read'
        sandbox = self.start("-q", *OPTIONS, "bash", "-c", script)
        placeholder = sandbox.stdout.readline().strip()
        self.assert_swapped(sandbox.stdout.readline())
        held = {}
        for pid, name in descendants(sandbox.pid).items():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                held.setdefault(name, set()).update(memory_holds(pid, self.token, placeholder))
        self.assertEqual([name for name in held if self.token in held[name]], ["stockade-egress"])
        self.assertEqual(held["stockade-sentry"], {placeholder})
        self.assertEqual(held["stockade-stub"], {placeholder})
