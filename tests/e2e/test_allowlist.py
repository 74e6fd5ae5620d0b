"""What --allow, --deny and --network let real clients reach, and what the lab's servers see."""

import base64
import contextlib
import select
import socket
import socketserver

import lab_services
from dns_question import QUESTION
from harness import both_platforms, needs
from lab import DENIED, HELLO, OTHER, WEB, WEB6, LabTest

ALLOW = ("--allow", "allowed.test")
CURL = ("curl", "-fsS")

# Asks the guest's resolver about each name in its arguments, in every way, and prints the codes.
ASK = f"""{QUESTION}
import socket, struct, sys

server = open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53
for name in sys.argv[1:]:
    codes = set()
    for record in (1, 2, 5, 6, 10, 12, 15, 16, 28, 33, 64, 65, 252, 255, 257, 65280):
        query = question(record, name, record)
        with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.create_connection(server) as tcp:
            udp.sendto(query, server)
            tcp.sendall(struct.pack(">H", len(query)) + query)
            for reply in (udp.recv(4096), tcp.makefile("rb").read(14)[2:]):
                assert reply[:2] == query[:2]
                codes.add("answer" if reply[7] else "none")
    print(*sorted(codes))
"""

# Looks a name up once, then fetches from that address for each line of input.
FETCH_AGAIN = """
import socket, sys

address = socket.gethostbyname("moving.test")
for port in sys.stdin:
    try:
        with socket.create_connection((address, int(port))) as server:
            server.sendall(b"GET /hello HTTP/1.0\\r\\nHost: moving.test\\r\\n\\r\\n")
            print(server.makefile().readline().split()[1], flush=True)
    except PermissionError:
        print("refused", flush=True)
"""

MUSL_CLIENT = """
#include <netdb.h>
int main(int argc, char **argv) {
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    if (getaddrinfo(argv[argc - 1], "80", &hints, &found))
        return 1;
    return connect(socket(found->ai_family, SOCK_STREAM, 0), found->ai_addr, found->ai_addrlen);
}
"""


@both_platforms
class Clients(LabTest):
    @needs("curl")
    def test_curl_reaches_the_allowed_name_only(self):
        script = """
            env | grep -i _proxy= && exit 9
            curl -fsS http://allowed.test/hello https://allowed.test/hello
            curl -fsS --http1.1 https://ALLOWED.test/hello
        """
        self.assertEqual(self.sh(script, *ALLOW), HELLO * 3)
        result = self.sandbox(*ALLOW, *CURL, *["https://refused.test/hello"] * 3)
        self.assert_refused(result, "refused.test")
        self.assertEqual(result.stderr.count("--allow refused.test"), 1, result.stderr)
        self.assertEqual(self.names_asked(), {"allowed.test"})

    @needs("git")
    def test_git_clones_over_https(self):
        lab_services.git_repository()
        script = "git clone -q https://allowed.test/git/demo /tmp/demo; cat /tmp/demo/README"
        self.assertEqual(self.sh(script, *ALLOW), "cloned\n")
        result = self.sandbox(*ALLOW, "git", "clone", "https://refused.test/git/demo")
        self.assert_refused(result, "refused.test")


class Resolvers(LabTest):
    @needs("node")
    def test_node_fetches_with_no_settings(self):
        program = "fetch(process.argv[1]).then(r => r.text()).then(t => process.stdout.write(t))"
        node = (*ALLOW, "node", "--use-openssl-ca", "-e", program)
        trust = ("-e", f"SSL_CERT_FILE={self.write('ca.pem', self.lab.ca.read_text())}")
        output = self.succeed(self.sandbox(*trust, *node, "https://allowed.test/hello"))
        self.assertEqual(output, HELLO)
        self.assert_refused(self.sandbox(*node, "https://refused.test/hello"), "refused.test")

    @needs("node")
    def test_c_ares_resolves(self):
        program = """
            for (const name of ["allowed.test", "refused.test"])
                console.log(await dns.promises.resolve4(name).then(a => a.length, () => "none"))
        """
        result = self.sandbox(*ALLOW, "node", "-e", f"(async () => {{{program}}})()")
        self.assertEqual(self.succeed(result), "1\nnone\n")

    @needs("musl-gcc")
    def test_musl_resolves(self):
        self.succeed(self.native("musl-gcc", "-static", self.write("client.c", MUSL_CLIENT)))
        self.succeed(self.sandbox(*ALLOW, "./a.out", "allowed.test"))
        self.assert_refused(self.sandbox(*ALLOW, "./a.out", "refused.test"), "refused.test")

    @needs("python3")
    def test_no_refused_name_leaves_whatever_the_record_type(self):
        names = ["refused.test", "data.allowed.test", "allowed.test.refused.test", "test"]
        names += ["xallowed.test", "other.test", "no.other.test", "10.0.77.44.in-addr.arpa"]
        rules = (*ALLOW, "--allow", "*.other.test", "--deny", "no.other.test")
        result = self.sandbox(*rules, "python3", "-c", ASK, *names, "allowed.test")
        self.assertEqual(self.succeed(result), "none\n" * len(names) + "answer none\n")
        self.assertEqual(self.names_asked(), {"allowed.test"})

    @needs("python3")
    def test_address_rules_open_no_lookups(self):
        result = self.sandbox("--allow", WEB, "python3", "-c", ASK, "allowed.test")
        self.assertEqual(self.succeed(result), "none\n")
        self.assertEqual(self.names_asked(), set())


@needs("curl", "python3")
class Rules(LabTest):
    def reachable(self, rules, *hosts):
        """Those of `hosts` that serve /hello over HTTPS, or over HTTP if they name port 80."""
        urls = {f"{'http' if h.endswith(':80') else 'https'}://{h}/hello": h for h in hosts}
        report = "%{http_code} %{url}\n"
        result = self.sandbox(*rules.split(), *CURL, "-g", "-w", report, *urls)
        lines = [line.split() for line in result.stdout.replace(HELLO, "").splitlines()]
        self.assertEqual(len(lines), len(hosts), result.stderr)
        return [urls[url] for status, url in lines if status == "200"]

    def test_each_kind_of_rule(self):
        hosts = ["allowed.test", "allowed.test:80", "api.allowed.test", "other.test", "six.test"]
        hosts += [WEB, OTHER, f"[{WEB6}]"]
        for rules, expected in {
            "--network none": [],
            "--allow allowed.test:443": ["allowed.test"],
            "--allow *.allowed.test": ["api.allowed.test"],
            "--allow six.test": ["six.test"],
            f"--allow {WEB}": [WEB],
            f"--allow {WEB}/31 --deny {WEB}": [OTHER],
            f"--allow [{WEB6}]:443": [f"[{WEB6}]"],
            "--allow other.test --deny other.test": [],
            "--network public": hosts,
            f"--network public --deny {WEB} --deny six.test": ["other.test", OTHER, f"[{WEB6}]"],
        }.items():
            with self.subTest(rules):
                self.assertEqual(self.reachable(rules, *hosts), expected)

    def test_a_mapped_address_is_the_same_address(self):
        url = f"http://[::ffff:{DENIED}]/hello"
        result = self.sandbox("--network", "public", "--deny", DENIED, *CURL, "-g", url)
        self.assert_refused(result, DENIED)
        self.assertEqual(self.requests_served(), [])

    def test_an_allowed_name_does_not_open_a_denied_address(self):
        rules = ("--allow", "denied.test", "--deny", DENIED)
        self.assert_refused(self.sandbox(*rules, *CURL, "http://denied.test/hello"), "denied.test")
        self.assertEqual(self.requests_served(), [])

    def test_an_allowed_name_reaches_loopback_only_when_asked(self):
        server, port = self.listener("127.0.0.1")
        for rules in (("--allow", "loopback.test"), ("--network", "public")):
            result = self.sandbox(*rules, *CURL, f"http://loopback.test:{port}/")
            self.assert_refused(result, "loopback.test")
        self.assert_untouched(server)
        for rules in ("--allow loopback.test --allow 127.0.0.1:443", "--network host"):
            self.assertEqual(self.reachable(rules, "loopback.test"), ["loopback.test"])

    def test_an_answer_that_changes_is_checked_again(self):
        self.addCleanup(self.lab.point, "moving.test", WEB)
        server, port = self.listener("127.0.0.1")
        rules = ("--allow", "moving.test", "--deny", DENIED)
        guest = self.start(*rules, "python3", "-c", FETCH_AGAIN)
        for address, to, expected in [
            (WEB, 80, "200"),
            (DENIED, 80, "refused"),
            ("127.0.0.1", port, "refused"),
            (OTHER, 80, "200"),
        ]:
            self.lab.point("moving.test", address)
            print(to, file=guest.stdin, flush=True)
            self.assertEqual(guest.stdout.readline().strip(), expected, address)
        self.assert_untouched(server)
        self.assertEqual([address for address, _, _ in self.requests_served()], [WEB, OTHER])

    def test_a_redirect_is_followed_only_to_an_allowed_host(self):
        follow = (*ALLOW, "--allow", "other.test", *CURL, "-L")
        url = "https://allowed.test/redirect?to=https://{}/hello"
        for host in ("refused.test", OTHER):
            self.assert_refused(self.sandbox(*follow, url.format(host)), host)
        self.assertEqual({host for _, host, _ in self.requests_served()}, {"allowed.test"})
        self.assertEqual(self.succeed(self.sandbox(*follow, url.format("other.test"))), HELLO)

    def test_another_site_at_the_same_address_is_refused(self):
        for arguments in [
            ("--connect-to", "::allowed.test:", "https://refused.test/hello"),
            ("-H", "Host: refused.test", "http://allowed.test/hello"),
            ("--request-target", "http://refused.test/hello", "http://allowed.test/"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(self.sandbox(*ALLOW, *CURL, *arguments), "allowed.test")
        self.assertEqual(self.requests_served(), [])

    def test_a_kept_connection_cannot_change_its_host(self):
        url = "http://allowed.test/hello"
        result = self.sandbox(*ALLOW, *CURL, url, "--next", "-f", "-H", "Host: refused.test", url)
        self.assert_refused(result, "allowed.test")
        self.assertEqual(self.requests_served(), [(WEB, "allowed.test", "/hello")])


@needs("curl")
class UpstreamProxy(LabTest):
    def setUp(self):
        super().setUp()
        self.tunnels = tunnels = []

        class Proxy(socketserver.StreamRequestHandler):
            """Takes every tunnel to the lab's web server, whatever its name."""

            def handle(self):
                tunnels.append(
                    [line.decode().strip() for line in iter(self.rfile.readline, b"\r\n")]
                )
                port = int(tunnels[-1][0].split()[1].rpartition(":")[2])
                with socket.create_connection((WEB, port)) as server, contextlib.suppress(OSError):
                    self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    other = {server: self.request, self.request: server}
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

        self.env["HTTPS_PROXY"] = f"http://user:sesame@127.0.0.1:{self.serve(Proxy)}"

    def test_egress_uses_the_proxy_and_the_guest_never_sees_it(self):
        output = self.sh("curl -fsS https://allowed.test/hello; env", *ALLOW)
        self.assertTrue(output.startswith(HELLO))
        self.assertNotIn("sesame", output)
        (tunnel,) = self.tunnels
        self.assertEqual(tunnel[0], "CONNECT allowed.test:443 HTTP/1.1")
        credentials = base64.b64encode(b"user:sesame").decode()
        self.assertIn(f"Proxy-Authorization: Basic {credentials}", tunnel)

    def test_the_policy_holds_before_the_proxy(self):
        for host in ("refused.test", OTHER):
            self.assert_refused(self.sandbox(*ALLOW, *CURL, f"https://{host}/hello"), host)
        self.assertEqual(self.tunnels, [])
        fronted = ("--connect-to", "::allowed.test:", "https://refused.test/hello")
        self.assert_refused(self.sandbox(*ALLOW, *CURL, *fronted), "allowed.test")
        self.assertEqual(self.requests_served(), [])

    def test_a_name_with_a_private_address_is_not_given_to_the_proxy(self):
        result = self.sandbox("--allow", "listed.test", "curl", "-sS", "https://listed.test/")
        self.assert_refused(result, "listed.test:443: its address is loopback")
        self.assertEqual(self.tunnels, [])

    def test_no_proxy_goes_direct(self):
        self.env["NO_PROXY"] = "other.test,allowed.test"
        self.assertEqual(self.sh("curl -fsS https://allowed.test/hello", *ALLOW), HELLO)
        self.assertEqual(self.tunnels, [])
