"""Presets, as `stockade policy` prints them and as the guest finds them."""

import json

from harness import SandboxTest

PASSWORD = "open-sesame"


class Presets(SandboxTest):
    def policy(self, *options):
        text = self.ok("policy", "--explain", *options)
        self.assertNotIn(PASSWORD, text)
        return json.loads(text)

    def preset(self, name):
        return self.policy("--allow", f"@{name}")["network"]["presets"][name]

    def assert_follows(self, name, *rules):
        preset = self.preset(name)
        self.assertEqual([rule for rule in preset["rules"] if ".test:" in rule], list(rules))
        return preset

    def refusal(self, name):
        result = self.cli("policy", "--allow", f"@{name}")
        self.assertEqual((result.returncode, result.stdout), (125, ""))
        self.assertNotIn(PASSWORD, result.stderr)
        return result.stderr

    def define(self, text):
        return self.write(self.home / ".config/stockade/presets.json", text)

    def test_the_default_policy_has_no_network(self):
        policy = self.policy()
        self.assertEqual(policy["version"], 1)
        self.assertEqual((policy["network"]["mode"], policy["network"]["allow"]), ("none", []))
        project = str(self.project)
        self.assertIn({"path": project, "kind": "cow", "host": project}, policy["mounts"])

    def test_a_secret_and_the_proxy_are_printed_without_their_values(self):
        self.env.update(KEY=PASSWORD, HTTPS_PROXY=f"http://me:{PASSWORD}@proxy.example.test:3128")
        network = self.policy("--secret", "KEY@API.example.test", "-e", "KEY")["network"]
        self.assertEqual(network["secrets"], {"KEY": ["api.example.test"]})
        self.assertEqual(network["allow"], ["api.example.test:443"])
        self.assertTrue(network["uses_proxy"])

    def test_pip_follows_its_file_however_it_was_saved(self):
        text = (
            f"[global]\nindex_url: https://me:{PASSWORD}@A.example.test/simple\n"
            "; index-url = https://old.example.test\n"
            "extra-index-url =\n  http://b.example.test:8080/x\n  https://c.example.test/y\n"
        )
        for saved in (text, "\ufeff" + text.replace("\n", "\r\n")):
            self.write(self.home / ".config/pip/pip.conf", saved)
            preset = self.assert_follows(
                "pip", "a.example.test:443", "b.example.test:8080", "c.example.test:443"
            )
            self.assertIn("PIP_INDEX_URL=https://a.example.test/simple", preset["variables"])

    def test_a_variable_wins_over_a_file_and_reaches_the_guest_without_its_password(self):
        self.write(self.home / ".pip/pip.conf", "[global]\nindex-url=https://a.example.test\n")
        self.env["PIP_INDEX_URL"] = f"https://me:{PASSWORD}@b.example.test/simple?key={PASSWORD}"
        self.assert_follows("pip", "b.example.test:443")
        seen = self.sh("echo $PIP_INDEX_URL", "--allow", "@pip")
        self.assertEqual(seen, "https://b.example.test/simple\n")

    def test_a_url_whose_password_cannot_be_told_apart_is_refused(self):
        for url in (f"https://me:{PASSWORD}/x@a.example.test", f"https://me/{PASSWORD}@a.test"):
            self.env["PIP_INDEX_URL"] = url
            self.assertIn("$PIP_INDEX_URL", self.refusal("pip"))

    def test_a_mirror_on_the_host_is_a_localhost_rule(self):
        self.env["PIP_INDEX_URL"] = "http://127.0.0.1:3141/simple"
        self.assertIn("localhost:3141", self.preset("pip")["rules"])

    def test_the_projects_files_are_not_followed(self):
        theirs = self.write("pip.conf", "[global]\nindex-url=https://theirs.example.test\n")
        self.env["PIP_CONFIG_FILE"] = "pip.conf"
        self.assert_follows("pip")
        del self.env["PIP_CONFIG_FILE"]
        (self.mkdir(self.home / ".pip") / "pip.conf").symlink_to(theirs)
        self.assert_follows("pip")

    def test_npm_gets_its_registries_and_no_token(self):
        self.write(".npmrc", "registry=https://theirs.example.test\n")
        self.write(
            self.home / ".npmrc",
            'registry = "https://a.example.test/npm/" ; ours\n'
            f"@corp:registry=https://b.example.test\n//b.example.test/:_authToken={PASSWORD}\n",
        )
        self.assert_follows("npm", "a.example.test:443", "b.example.test:443")
        self.assertEqual(
            self.sh("cat ~/.npmrc", "--allow", "@npm"),
            "registry=https://a.example.test/npm/\n@corp:registry=https://b.example.test\n",
        )

    def test_cargo_gets_its_sources_and_no_token(self):
        self.write(
            self.home / ".cargo/config.toml",
            "[source.crates-io]\nreplace-with = 'corp'  # faster\n[registries.corp]\n"
            f'index = "sparse+https://a.example.test/index/"\ntoken = "{PASSWORD}"\n',
        )
        self.assert_follows("cargo", "a.example.test:443")
        self.assertEqual(
            self.sh("touch ~/.cargo/new; cat $CARGO_HOME/config.toml", "--allow", "@cargo"),
            'source.crates-io.replace-with = "corp"\n'
            'registries.corp.index = "sparse+https://a.example.test/index/"\n',
        )

    def test_go_follows_each_proxy_of_its_list(self):
        self.write(
            self.home / ".config/go/env",
            f"GOPROXY=https://me:{PASSWORD}@a.example.test|b.example.test/go,direct\nGOSUMDB=off\n",
        )
        preset = self.assert_follows("go", "a.example.test:443", "b.example.test:443")
        self.assertEqual(
            preset["variables"],
            ["GOPROXY=https://a.example.test|https://b.example.test/go,direct", "GOSUMDB=off"],
        )

    def use_apt_sources(self):
        apt = self.home / "apt"
        settings = f'Dir::Etc::SourceList "{apt}/list";\nDir::Etc::SourceParts "{apt}/parts";\n'
        self.env["APT_CONFIG"] = str(self.write(apt / "conf", settings))
        return apt

    def test_apt_follows_the_sources_in_use_in_each_format(self):
        apt = self.use_apt_sources()
        self.write(
            apt / "list",
            f"deb [arch=amd64] http://me:{PASSWORD}@a.example.test/debian stable main\n"
            "# deb http://old.example.test/debian stable main\n",
        )
        mirrors = self.write(apt / "mirrors", "https://d.example.test/debian\tpriority:1\n")
        self.write(
            apt / "parts/more.sources",
            "Types: deb\nURIs: http://off.example.test\nEnabled: no\n\n"
            "Types: deb\nURIs:https://b.example.test\n"
            f" http://c.example.test mirror+file:{mirrors}\n",
        )
        self.write(apt / "parts/more.list.bak", "deb http://old.example.test/debian stable main\n")
        self.assert_follows(
            "apt",
            "a.example.test:80",
            "b.example.test:443",
            "c.example.test:80",
            "d.example.test:443",
        )
        self.assertEqual(
            self.sh("cat /etc/apt/sources.list", "--allow", "@apt"),
            "deb [arch=amd64] http://a.example.test/debian stable main\n",
        )

    def test_a_preset_with_no_host_is_refused(self):
        self.use_apt_sources()
        self.assertIn("@apt stands for no host", self.refusal("apt"))

    def test_the_user_defines_presets_and_adds_to_ours(self):
        presets = {"work": ["*.example.test:443", "10.1.0.0/16"], "github": ["a.example.test:22"]}
        path = self.define(json.dumps({"version": 1, "presets": presets}))
        self.assertEqual(self.preset("work")["sources"], [str(path)])
        self.assertEqual(self.policy("--deny", "@work")["network"]["deny"], presets["work"])
        self.assertIn("github.com:443", self.assert_follows("github", "a.example.test:22")["rules"])

    def test_a_bad_file_of_presets_is_explained(self):
        for text, complaint in (
            ('{"version": 1, "presets": {}}', "unknown preset @work"),
            ('{"version": 2, "presets": {}}', "has version 2"),
            ('{"presets": {"work": []}}', '"version" is missing'),
            ("[]", "expected a JSON object"),
            ('{"version": 1,\n"presets" {}}', "line 2"),
            ('{"version": 1, "presets": {"work": "a.test"}}', "presets.work: expected a list"),
            ('{"version": 1, "presets": {"work": [null]}}', "presets.work[0]: expected a string"),
            ('{"version": 1, "presets": {"work": ["a b"]}}', 'bad rule "a b"'),
        ):
            with self.subTest(text):
                self.define(text)
                self.assertIn(complaint, self.refusal("work"))
