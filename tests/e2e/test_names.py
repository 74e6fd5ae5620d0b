"""The guest's name server, and its datagrams."""

import socket

from dns_question import QUESTION
from harness import needs
from lab import OTHER, RESOLVER, WEB, WEB6, LabTest
from servers import DatagramEcho, DatagramServer

PRELUDE = f"""{QUESTION}
import errno, socket, struct
RESOLVER = ("198.18.0.1", 53)
A, MX, TXT, AAAA, HTTPS, ANY = 1, 15, 16, 28, 65, 255

def exchange(data, peer, family=socket.AF_INET):
    with socket.socket(family, socket.SOCK_DGRAM) as udp:
        udp.settimeout(20)
        try:
            udp.connect(peer)
            udp.send(data)
            return udp.recv(65536)
        except OSError as error:
            return errno.errorcode.get(error.errno, error)

def outcome(reply):
    return reply[3] & 15, reply[7]  # the code, and how many answers
"""


class NamesTest(LabTest):
    def guest(self, program, *options):
        return self.python(PRELUDE + program, *options).splitlines()

    def echo(self, address, port=0, handler=DatagramEcho):
        return self.serve(handler, address, port, kind=DatagramServer)


class NameServer(NamesTest):
    def test_no_type_of_query_for_a_refused_name_leaves(self):
        program = """
print({outcome(exchange(question(7, name, kind), RESOLVER)) for kind in range(260)
       for name in ("refused.test", "x.allowed.test", "allowed.test.x", "1.0.77.44.in-addr.arpa")})
"""
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), ["{(3, 0)}"])
        self.assertEqual(self.names_asked(), set())

    def test_records_of_an_allowed_name(self):
        program = """
for kind in A, AAAA, TXT, MX, HTTPS, ANY:
    asked = question(7, "aLLowed.TEST", kind)
    reply = exchange(asked, RESOLVER)
    print(*outcome(reply), reply[12:].startswith(asked[12:]), b"lab text" in reply)
"""
        expected = ["0 1 True False"] * 2 + ["0 1 True True"] + ["0 0 True False"] * 3
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), expected)

    def test_a_long_record_is_truncated_and_then_comes_over_tcp(self):
        program = """
asked = question(7, "other.test", TXT)
print(bool(exchange(asked, RESOLVER)[2] & 2))
tcp = socket.create_connection(RESOLVER, 20)
tcp.sendall(struct.pack("!H", len(asked)) + asked)
tcp.shutdown(socket.SHUT_WR)
print(tcp.makefile("rb").read().count(b"x" * 200))
"""
        self.assertEqual(self.guest(program, "--allow", "other.test"), ["True", "3"])

    def test_the_hosts_file_of_the_host_is_honoured(self):
        hosts = (self.lab.root / "hosts").read_text()
        self.addCleanup(self.lab.write, "hosts", hosts)
        self.lab.write("hosts", f"{hosts}{OTHER} listed.test\n")
        program = f'print(exchange(b"x", ("listed.test", {self.echo(OTHER)})))'
        self.assertEqual(self.guest(program, "--allow", "listed.test"), ["b'x'"])
        self.assertEqual(self.names_asked(), set())

    def test_a_server_that_is_down_is_a_failure_to_retry(self):
        self.addCleanup(self.lab.write, "resolv.conf", f"nameserver {RESOLVER}\n")
        self.lab.write("resolv.conf", f"nameserver {OTHER}\n")
        program = """
print({outcome(exchange(question(7, "other.test", kind), RESOLVER)) for kind in (A, TXT)})
"""
        self.assertEqual(self.guest(program, "--allow", "other.test"), ["{(2, 0)}"])

    def test_an_address_leads_back_to_its_name(self):
        program = """
for family in socket.AF_INET, socket.AF_INET6:
    print(socket.gethostbyaddr(socket.getaddrinfo("allowed.test", 0, family)[0][4][0])[0])
"""
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), ["allowed.test"] * 2)

    def test_the_search_domains_of_the_host_are_not_appended(self):
        self.addCleanup(self.lab.write, "resolv.conf", f"nameserver {RESOLVER}\n")
        self.lab.write("resolv.conf", f"nameserver {RESOLVER}\nsearch allowed.test\n")
        program = 'print(outcome(exchange(question(7, "api", A), RESOLVER)))'
        self.assertEqual(self.guest(program, "--allow", "api"), ["(3, 0)"])
        self.assertEqual({name for name in self.names_asked() if "api" in name}, {"api"})

    def test_the_search_list_of_the_guest_goes_past_refused_names(self):
        script = "LOCALDOMAIN='refused.test allowed.test' getent ahostsv4 api"
        self.assertIn("api.allowed.test", self.sh(script, "--allow", "*.allowed.test"))
        self.assertEqual(self.names_asked(), {"api.allowed.test"})

    def test_queries_over_tcp_are_all_answered_after_a_half_close(self):
        program = """
tcp = socket.create_connection(RESOLVER, 20)
for number in range(40):
    asked = question(number, ("allowed.test", "refused.test")[number % 2], A)
    tcp.sendall(struct.pack("!H", len(asked)) + asked)
tcp.shutdown(socket.SHUT_WR)
stream, replies = tcp.makefile("rb"), {}
while prefix := stream.read(2):
    reply = stream.read(*struct.unpack("!H", prefix))
    replies[reply[1]] = outcome(reply)
print([replies[number] for number in range(40)])
"""
        expected = [str([(0, 1), (3, 0)] * 20)]
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), expected)

    @needs("node")
    def test_c_ares_gets_answers(self):
        script = """node -e '
            const dns = require("dns").promises;
            dns.resolve4("allowed.test").then(found => console.log(found.length))
                .then(() => dns.resolve4("refused.test")).catch(error => console.log(error.code))'
        """
        self.assertEqual(self.sh(script, "--allow", "allowed.test"), "1\nENOTFOUND\n")

    @needs("musl-gcc")
    def test_musl_gets_both_families(self):
        source = r"""
            #include <netdb.h>
            #include <stdio.h>
            int main(int count, char **names) {
                struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
                int error = getaddrinfo(names[1], 0, &hints, &found);
                puts(error == EAI_NONAME ? "unknown" : !error && found->ai_next ? "both" : "?");
            }
        """
        self.succeed(self.native("musl-gcc", "-static", "-o", "ask", self.write("ask.c", source)))
        script = "./ask allowed.test; ./ask refused.test"
        self.assertEqual(self.sh(script, "--allow", "allowed.test"), "both\nunknown\n")

    def test_another_name_server_takes_an_address_rule(self):
        self.lab.point("resolver.test", RESOLVER)
        program = f"""
for server in "resolver.test", "{RESOLVER}":
    reply = exchange(question(7, "refused.test", A), (server, 53))
    print(outcome(reply) if isinstance(reply, bytes) else reply)
    print(errno.errorcode.get(socket.socket().connect_ex((server, 53))))
"""
        by_name = ("--allow", "resolver.test")
        self.assertEqual(self.guest(program, *by_name), ["EACCES"] * 4)
        self.assertNotIn("refused.test", self.names_asked())
        self.assertEqual(self.guest(program, *by_name, "--allow", RESOLVER), ["(0, 1)", "None"] * 2)


class Datagrams(NamesTest):
    def test_allowed_peers_answer(self):
        port, port6 = self.echo(WEB), self.echo(WEB6)
        program = f"""
for data in b"", b"x", bytes(60000):
    print(exchange(data, ("allowed.test", {port})) == data,
          exchange(data, ("{WEB}", {port})) == data,
          exchange(data, ("six.test", {port6}), socket.AF_INET6) == data)
"""
        rules = ("--allow", "allowed.test", "--allow", "six.test", "--allow", f"{WEB}:{port}")
        self.assertEqual(self.guest(program, *rules), ["True True True"] * 3)

    def test_a_refusal_is_an_error(self):
        other, port = self.listener(OTHER, socket.SOCK_DGRAM)
        local, local_port = self.listener("127.0.0.1", socket.SOCK_DGRAM)
        program = f"""
for peer in ("{OTHER}", {port}), ("other.test", {port}), ("loopback.test", {local_port}):
    print(exchange(b"x", peer))
"""
        rules = ("--allow", "other.test:9", "--allow", "loopback.test")
        self.assertEqual(self.guest(program, *rules), ["EACCES"] * 3)
        self.assert_untouched(other, local)

    def test_a_name_does_not_open_quic(self):
        self.echo(WEB, 443)
        program = 'print(exchange(b"x", ("allowed.test", 443)))'
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), ["EACCES"])
        self.assertEqual(self.guest(program, "--network", "public"), ["b'x'"])

    def test_a_closed_port_is_reported(self):
        program = 'print(exchange(b"x", ("allowed.test", 9)))'
        self.assertEqual(self.guest(program, "--allow", "allowed.test"), ["ECONNREFUSED"])

    def test_only_peers_that_were_sent_to_are_heard(self):
        stranger, _ = self.listener(OTHER, socket.SOCK_DGRAM)

        class StrangerFirst(DatagramEcho):
            def handle(self):
                stranger.sendto(b"stranger", self.client_address)
                super().handle()

        program = f"""
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
peer = socket.gethostbyname("allowed.test"), {self.echo(WEB, handler=StrangerFirst)}
udp.sendto(b"x", peer)
print(udp.recvfrom(100) == (b"x", peer))
"""
        self.assertEqual(self.guest(program, "--network", "public"), ["True"])
