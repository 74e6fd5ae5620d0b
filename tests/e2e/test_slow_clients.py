"""Package managers and other heavy clients, with one allowed host and no proxy settings."""

import unittest

import lab_services
from harness import both_platforms, needs
from lab import BUNDLE, HELLO, LabTest

PATIENCE = 300

GO = """
package main

import ("io"; "log"; "net/http"; "os")

func main() {
	response, err := http.Get(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	io.Copy(os.Stdout, response.Body)
}
"""

JAVA = """
import java.net.URI;
import java.net.http.*;

class Fetch {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0])).build();
        var client = HttpClient.newHttpClient();
        System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""

# The host's own apt settings, which may name a mirror, are left out.
APT = """
mkdir -p /tmp/etc/apt.conf.d /tmp/etc/preferences.d /tmp/lists/partial
echo "deb [trusted=yes] http://$HOST/apt ./" >/tmp/etc/sources.list
echo 'Dir::Etc "/tmp/etc"; Dir::State::lists "/tmp/lists"; Acquire::Retries 0;' >/tmp/apt.conf
export APT_CONFIG=/tmp/apt.conf
apt-get update --error-on=any >&2
apt-get install -y labdemo >&2
cat /usr/share/labdemo
"""


@both_platforms
class Clients(LabTest):
    def check(self, script, expected, *options):
        """`script` must work when $HOST is allowed, and fail when it is not."""
        run = ("--allow", "allowed.test", *options, "bash", "-ec")
        result = self.sandbox(*run, f"HOST=allowed.test\n{script}", timeout=PATIENCE)
        self.assertEqual(self.succeed(result), expected)
        self.assert_refused(self.sandbox(*run, f"HOST=refused.test\n{script}"), "refused.test")
        self.assertEqual(self.names_asked(), {"allowed.test"})

    @needs("pip")
    def test_pip_installs(self):
        lab_services.pip_index()
        script = f"""
            PIP_CONFIG_FILE=/dev/null pip install -q --retries 0 --disable-pip-version-check \\
                --cert {BUNDLE} -i https://$HOST/simple --target /tmp/site labdemo
            PYTHONPATH=/tmp/site python3 -c 'import labdemo; print(labdemo.WORD)'
        """
        self.check(script, "installed\n")

    @needs("npm")
    def test_npm_installs(self):
        lab_services.npm_registry()
        script = f"""
            cd /tmp
            npm install --globalconfig /dev/null --cafile {BUNDLE} --registry https://$HOST/npm \\
                --no-audit --no-update-notifier --fetch-retries 0 labdemo >&2
            node -p 'require("labdemo")'
        """
        self.check(script, "installed\n")

    @needs("apt-get", "dpkg-deb")
    def test_apt_installs(self):
        lab_services.apt_repository()
        self.check(APT, "installed\n", "-u", "0")

    @needs("ssh", "sshd")
    def test_ssh_runs_a_command(self):
        self.write("key", lab_services.ssh_server(), 0o600)
        script = "echo sent | ssh -F none -i key -o StrictHostKeyChecking=no tester@$HOST cat"
        self.check(script, "sent\n")

    @unittest.skipUnless(lab_services.INITDB, "not installed: postgresql")
    def test_psql_queries_with_and_without_tls(self):
        lab_services.postgresql()
        script = """
            for mode in disable require; do
                PGSSLMODE=$mode psql -h $HOST -U tester -Atc 'select 6 * 7' postgres
            done
        """
        self.check(script, "42\n42\n")
        script = "psql -h localhost -U tester -Atc 'select 6 * 7' postgres"
        self.assertEqual(self.sh(script, "--allow", "localhost:5432"), "42\n")

    @needs("go")
    def test_go_fetches_with_its_own_resolver(self):
        build = ("env", "CGO_ENABLED=0", "go", "build", self.write("fetch.go", GO))
        self.succeed(self.native(*build, timeout=PATIENCE))
        self.check("./fetch https://$HOST/hello", HELLO)

    @needs("java", "javac", "keytool")
    def test_java_fetches(self):
        self.succeed(self.native("javac", self.write("Fetch.java", JAVA)))
        store = ("-keystore", "trust", "-storepass", "public")
        self.succeed(self.native("keytool", "-importcert", "-noprompt", "-file", BUNDLE, *store))
        trust = "-Djavax.net.ssl.trustStore=trust -Djavax.net.ssl.trustStorePassword=public"
        self.check(f"java {trust} Fetch https://$HOST/hello", HELLO)


class Presets(LabTest):
    """The user's own configuration names the lab's mirror, and the guest is told nothing."""

    def install(self, preset, script, *options):
        output = self.sh(script, "--allow", preset, *options, timeout=PATIENCE)
        self.assertEqual(output, "installed\n")
        self.assertEqual(self.names_asked(), {"allowed.test"})

    @needs("pip")
    def test_pip(self):
        lab_services.pip_index()
        text = "[global]\nindex-url = https://allowed.test/simple\n"
        self.env["PIP_CONFIG_FILE"] = str(self.write(self.home / "pip.conf", text))
        script = f"""
            pip install -q --cert {BUNDLE} --target /tmp/site labdemo
            PYTHONPATH=/tmp/site python3 -c 'import labdemo; print(labdemo.WORD)'
        """
        self.install("@pip", script)

    @needs("npm")
    def test_npm(self):
        lab_services.npm_registry()
        self.write(self.home / ".npmrc", "registry=https://allowed.test/npm\n")
        script = f"""
            cd /tmp; npm install --cafile {BUNDLE} --no-audit labdemo >&2
            node -p 'require("labdemo")'
        """
        self.install("@npm", script)

    @needs("apt-get", "dpkg-deb")
    def test_apt(self):
        lab_services.apt_repository()
        sources = self.write(self.home / "a.list", "deb [trusted=yes] http://allowed.test/apt ./\n")
        text = f'Dir::Etc::SourceList "{sources}";\nDir::Etc::SourceParts "{self.home}/none";\n'
        self.env["APT_CONFIG"] = str(self.write(self.home / "apt.conf", text))
        script = "(apt-get update && apt-get install -y labdemo) >&2; cat /usr/share/labdemo"
        self.install("@apt", script, "-u", "0")
