"""Which host files a guest sees, and what becomes of its writes."""

import os
import pwd

from harness import PATH, SandboxTest, needs

GIT = ("git", "-c", "user.name=T", "-c", "user.email=t@example.org")


class Trees(SandboxTest):
    def setUp(self):
        super().setUp()
        self.file = self.write(self.root / "data/file", "old\n")
        self.data = self.file.parent

    def test_read_write_and_copy_on_write(self):
        script = f"echo new >{self.file} || true; cat {self.file}"
        self.assertEqual(self.sh(script, "--read", self.data), "old\n")
        self.assertEqual(self.sh(script, "--cow", self.data), "new\n")
        self.assertEqual(self.file.read_text(), "old\n")
        self.assertEqual(self.sh(script, "--write", "../data"), "new\n")
        self.assertEqual(self.file.read_text(), "new\n")

    def test_one_file_can_be_shown_without_its_neighbours(self):
        self.write(self.data / "other", "")
        self.assertEqual(
            self.sh(f"ls {self.data}; echo a >{self.file}", "--write", self.file), "file\n"
        )
        self.assertEqual(self.file.read_text(), "a\n")

    def test_a_path_with_a_link_in_it_works_as_typed(self):
        link = self.root / "link"
        link.symlink_to("data")
        self.assertEqual(self.sh(f"cat {link}/file", "--read", link), "old\n")

    def test_volumes(self):
        script = "echo new >/in/side/file || true; cat /in/side/file"
        self.assertEqual(self.sh(script, "-v", f"{self.data}:/in/side:ro"), "old\n")
        self.assertEqual(self.sh(script, "-v", f"{self.data}:/in/side:cow"), "new\n")
        self.assertEqual(self.file.read_text(), "old\n")
        self.sh(script, "-v", f"{self.data}:/in/side")
        self.assertEqual(self.file.read_text(), "new\n")

    def test_the_inner_tree_wins_in_either_order(self):
        inner = self.mkdir(self.data / "inner")
        script = f"cd {self.data}; touch made; touch inner/made && exit 1; rm made"
        self.sh(script, "--write", self.data, "--read", inner)
        self.sh(script, "--read", inner, "--write", self.data)
        self.assertEqual(list(inner.iterdir()), [])

    def test_a_writable_directory_inside_the_project(self):
        self.mkdir("out")
        self.sh("echo a >out/kept; echo b >dropped", "--write", "out")
        self.assertEqual([path.name for path in self.project.rglob("*")], ["out", "kept"])

    def test_a_scratch_directory_has_its_size(self):
        script = "head -c 500k /dev/zero >/s/a; head -c 1M /dev/zero 2>&1 >/s/b || true"
        self.assertIn("No space left", self.sh(script, "--tmpfs", "/s:size=1m"))

    def test_a_read_only_root_keeps_scratch_space(self):
        script = "touch /a /usr/a /etc/a 2>&1 || true; touch /tmp/a ~/a a"
        output = self.sh(script, "--read-only", "-u", "0")
        self.assertEqual(output.count("Read-only file system"), 3)

    def test_the_project_is_the_work_tree(self):
        self.mkdir(".git")
        self.write("top", "shown\n")
        deep = self.mkdir("a/b")
        self.assertEqual(self.sh("pwd; cat ../../top", cwd=deep), f"{deep}\nshown\n")
        output = self.sh(f"pwd; test ! -e {self.project}", "--no-project")
        self.assertEqual(output, f"{self.home}\n")

    def test_dropped_changes_are_mentioned_once(self):
        notice = self.sandbox("touch", "a", "b").stderr
        self.assertRegex(notice, r"\Astockade: .*dropped.*--write.*--name.*\n\Z")
        self.assertEqual(self.sandbox("-q", "touch", "a").stderr, "")
        self.assertEqual(self.sandbox("sh", "-c", "mkdir __pycache__; touch /tmp/a").stderr, "")


class HiddenAndProtected(SandboxTest):
    def listing(self, *options):
        return self.sh("find . ! -type d | sort", *options).split()

    def test_paths_and_globs(self):
        for name in (".env", "a.pem", "keys/one", "sub/.env", "sub/b.pem", "sub/[id].js"):
            self.write(name, "")
        everything = set(self.listing())
        for pattern, hidden in (
            (".env", {"./.env"}),
            (self.project / "keys", {"./keys/one"}),
            ("keys/*", {"./keys/one"}),
            ("*.pem", {"./a.pem", "./sub/b.pem"}),
            ("**/.env", {"./.env", "./sub/.env"}),
            ("sub/[id].js", {"./sub/[id].js"}),
        ):
            with self.subTest(pattern):
                self.assertEqual(everything - set(self.listing("--hide", pattern)), hidden)

    def test_a_hidden_link_hides_its_target(self):
        self.write("real", "")
        (self.project / "link").symlink_to("real")
        self.assertEqual(self.listing("--hide", "link"), [])

    def test_a_volumes_file_is_hidden_by_either_name(self):
        key = self.write(self.root / "data/key", "")
        for name in (key, "/data/key"):
            self.assertEqual(self.sh("ls /data", "-v", f"{key.parent}:/data", "--hide", name), "")

    @needs("git")
    def test_git_sees_no_stand_in_for_what_is_hidden_or_protected(self):
        self.succeed(self.native(*GIT, "init", "-q", "--template="))
        self.write("file", "")
        self.write(".env", "secret")
        before = set(self.project.rglob("*"))
        script = """
            git status --short; ls -A . .git | grep -E 'absent|hooks|env' || true
            if touch absent || mkdir .git/hooks || git config core.pager x || mv .git moved; then
                exit 1
            fi
            echo ready; read
        """
        options = ["--write", ".", "--hide", ".env", "--hide", "absent"]
        guest = self.start(*options, "bash", "-ec", script)
        self.assertEqual([guest.stdout.readline() for _ in range(2)], ["?? file\n", "ready\n"])
        self.assertEqual(set(self.project.rglob("*")), before)
        guest.kill()
        guest.communicate()
        self.assertEqual(set(self.project.rglob("*")), before)

        self.sh(f"git add .; {' '.join(GIT)} commit -qm first", *options)
        self.assertEqual(self.succeed(self.native("git", "ls-files")), "file\n")
        self.assertNotIn("pager", (self.project / ".git/config").read_text())

    def test_naming_the_hooks_makes_them_writable(self):
        self.mkdir(".git/hooks")
        self.sh("touch .git/hooks/new", "--write", ".", "--write", ".git/hooks")
        self.assertTrue((self.project / ".git/hooks/new").exists())

    def test_access_says_what_is_protected(self):
        self.write(".git/config", "")
        self.write(".git/index", "")
        script = "for name in config index; do test -w $0/.git/$name && echo $name; done"
        options = ["--write", ".", "-v", f"{self.project}:/copy:cow"]
        for top in (".", "/copy"):
            with self.subTest(top):
                result = self.sandbox(*options, "sh", "-c", script, top)
                self.assertEqual(self.succeed(result), "index\n")


class UntrustedProject(SandboxTest):
    def test_its_links_do_not_choose_what_an_option_shows(self):
        self.write(self.home / ".ssh/key", "SECRET=1\n")
        (self.project / "out").symlink_to(self.home)
        (self.root / "alias").symlink_to("project")
        for options in (
            ["--write", "out"],
            ["--read", "out/.ssh"],
            ["--cow", self.root / "alias/out"],
            ["-v", "out:/out:ro", "--no-project"],
            ["--rootfs", "out"],
            ["--env-file", "out/.ssh/key"],
        ):
            with self.subTest(options):
                result = self.sandbox(*options, "true")
                self.assertEqual(result.returncode, 125)
                self.assertIn(
                    f'link "{self.project}/out" turns it into "{self.home}', result.stderr
                )

    def test_a_link_that_stays_inside_can_be_read_but_not_written(self):
        self.write(".git/hooks/variables", "A=1\n")
        (self.project / "out").symlink_to(".git/hooks")
        self.assertEqual(self.sh("echo $A", "--read", "out", "--env-file", "out/variables"), "1\n")
        self.assertEqual(self.sandbox("--write", "out", "true").returncode, 125)

    def test_its_links_do_not_choose_a_toolchain(self):
        self.write(self.home / "private/bin/node", "")
        (self.project / "tools").symlink_to(self.home / "private")
        (self.root / "alias").symlink_to("project")
        for top, options in (("project", []), ("project", ["--no-project"]), ("alias", [])):
            with self.subTest(top=top, options=options):
                self.env["PATH"] = f"{self.root}/{top}/tools/bin:{PATH}"
                self.assertEqual(self.sh("ls -A ~", *options), "")

    def test_an_interpreter_in_dot_local_does_not_bring_application_data(self):
        for name in ("bin/python3.99", "lib/python3.99/os.py", "share/keyrings/login"):
            self.write(self.home / ".local" / name, "")
        self.write(".venv/pyvenv.cfg", "")
        link = self.mkdir(".venv/bin") / "python3"
        link.symlink_to(self.home / ".local/bin/python3.99")
        self.env["PATH"] = f"{link.parent}:{PATH}"
        output = self.sh("find ~ -type f -printf '%f\\n' | sort")
        self.assertEqual(output, "os.py\npython3.99\n")

    def test_the_home_of_sudos_caller_is_no_project(self):
        homes = [user for user in pwd.getpwall() if user.pw_dir in ("/var/mail", "/usr/games")]
        caller = next((user for user in homes if os.path.isdir(user.pw_dir)), None)
        if not caller:
            self.skipTest("no system account has a home that can be entered")
        self.env["SUDO_UID"] = str(caller.pw_uid)
        self.assertIn("holds your whole home", self.sandbox("true", cwd=caller.pw_dir).stderr)


class Toolchains(SandboxTest):
    def install(self, path, script):
        tool = self.write(self.home / path, f"#!/bin/sh -e\n{script}\n", 0o755)
        self.env["PATH"] = f"{tool.parent}:{self.env['PATH']}"

    def test_a_known_layout_is_shown_without_its_credentials(self):
        self.install(".cargo/bin/rustup", "cat ~/.rustup/toolchains/stable/version")
        self.write(self.home / ".rustup/toolchains/stable/version", "1.0\n")
        self.write(self.home / ".cargo/credentials.toml", "secret")
        self.install(".nvm/versions/node/v1/bin/node", "echo v1")
        self.write(self.home / ".nvm/versions/node/v1/etc/npmrc", "secret")
        self.assertEqual(self.sh("rustup; node; ! grep -r secret ~"), "1.0\nv1\n")

    def test_the_active_conda_environment_is_shown_and_no_other(self):
        for prefix in ("conda", "conda/envs/active", "conda/envs/other"):
            self.mkdir(self.home / prefix / "conda-meta")
        self.install("conda/condabin/conda", "ls ~/conda/envs")
        self.install("conda/envs/active/bin/tool", "echo tool")
        self.assertEqual(self.sh("conda; tool"), "active\ntool\n")

    def test_an_unknown_directory_on_the_path_is_not_shown(self):
        self.install("bin/node", "")
        self.install("scripts/bin/deploy", "")
        self.assertEqual(self.sh("ls -A ~"), "")

    def test_a_virtual_environment_brings_its_interpreter_and_nothing_else(self):
        self.write(self.home / "pythons/3/bin/python3.99", "#!/bin/sh\necho base\n", 0o755)
        self.write(self.home / "pythons/3/lib/python3.99/os.py", "")
        self.write(self.home / "private/bin/python3", "secret")
        self.write(".venv/pyvenv.cfg", "")
        link = self.mkdir(".venv/bin") / "python3"
        self.env["PATH"] = f"{link.parent}:{PATH}"
        link.symlink_to(self.home / "pythons/3/bin/python3.99")
        self.assertEqual(self.sh("python3"), "base\n")
        link.unlink()
        link.symlink_to(self.home / "private/bin/python3")
        self.assertEqual(self.sh("ls -A ~"), "")

    def test_caches_can_be_locked_and_written_and_the_hosts_do_not_change(self):
        self.install(
            ".cargo/bin/cargo",
            "flock ~/.cargo/.package-cache sh -c 'echo new >>~/.cargo/registry/index'\n"
            "mkdir -p ~/.cache/tool ~/.nvm/.cache ~/go/pkg; cat ~/.cargo/registry/index",
        )
        self.install(".nvm/versions/node/v1/bin/node", "")
        self.write(self.home / ".cargo/.package-cache", "")
        index = self.write(self.home / ".cargo/registry/index", "old\n")
        before = set(self.home.rglob("*"))
        self.assertEqual(self.sh("cargo"), "old\nnew\n")
        self.assertEqual((index.read_text(), set(self.home.rglob("*"))), ("old\n", before))

    @needs("npm")
    def test_npm_keeps_its_cache_in_the_guests_home(self):
        self.write("package.json", '{"name": "a", "version": "1.0.0"}')
        self.assertIn("_cacache", self.sh("npm pack --offline -s; ls ~/.npm"))
        self.assertEqual(list(self.home.iterdir()), [])


class System(SandboxTest):
    def test_links_in_etc_resolve_as_on_the_host(self):
        script = "find /etc/* /etc/{alternatives,ssl/certs}/* -maxdepth 0 -type l ! -name mtab"
        links = self.sh(f"shopt -s nullglob; {script}").splitlines()
        self.assertNotEqual(links, [])
        whole = [link for link in links if os.path.exists(link)]
        self.assert_same_as_native("xargs", "-d", "\n", "readlink", "-e", input="\n".join(whole))

    def test_programs_find_what_they_need_in_etc(self):
        self.assert_same_as_native(
            "python3",
            "-c",
            """
import mimetypes, platform, pwd, socket, ssl, time
print(ssl.create_default_context().cert_store_stats(), platform.freedesktop_os_release()["ID"])
print(socket.gethostbyname("localhost"), socket.getprotobyname("tcp"), pwd.getpwuid(0).pw_name)
print(time.tzname, mimetypes.guess_type("a.odt"), bool(socket.gethostbyname("127.0.0.1")))
""",
        )
        self.assertEqual(self.sh("getent hosts $HOSTNAME").split(), ["127.0.1.1", "stockade"])

    @needs("unshare", "mount")
    def test_links_resolve_in_a_fedora_style_etc(self):
        if self.native("unshare", "-rm", "mount", "--bind", "/usr", "/etc").returncode:
            self.skipTest("this host has no user namespaces")
        bundle = "pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
        links = {
            "pki/tls/certs/ca-bundle.crt": f"/etc/{bundle}",
            "pki/tls/cert.pem": f"/etc/{bundle}",
            "ssl/certs/ca-certificates.crt": f"/etc/{bundle}",
            "ssl/openssl.cnf": "/etc/pki/tls/openssl.cnf",
            "system-release": "fedora-release",
            "nsswitch.conf": "/etc/authselect/nsswitch.conf",
            "pam.d/system-auth": "/etc/authselect/system-auth",
            "alternatives/java": "../java/launcher",
            "localtime": "../mnt/UTC",
        }
        etc = self.root / "etc"
        self.write(self.root / "mnt/neighbour", "secret")
        for name, target in links.items():
            link = self.mkdir((etc / name).parent) / os.path.basename(name)
            link.symlink_to(target)
            place = link.parent / target.replace("/etc", str(etc), 1)
            self.write(os.path.normpath(place), f"{target}\n")
        self.write(etc / "pki/tls/private/localhost.key", "secret")
        self.write(etc / "authselect/authselect.conf", "secret")
        script = f"cd /etc; cat {' '.join(links)}; ! grep -rs secret . /mnt"
        binds = 'mount --bind ../etc /etc; mount --bind ../mnt /mnt; exec "$@"'
        mount = ["unshare", "-rm", "sh", "-ec", binds, "sh"]
        result = self.native(*mount, *self.command("bash", "-ec", script))
        self.assertEqual(self.succeed(result).split(), list(links.values()))

    @needs("dpkg")
    def test_guest_root_takes_the_package_managers_lock(self):
        script = "exec 3<>/var/lib/dpkg/lock 4>/var/lib/dpkg/lock-frontend; flock 3; echo locked"
        self.assertEqual(self.sh(script, "-u", "0"), "locked\n")

    @needs("dpkg")
    def test_the_package_database_is_there(self):
        self.assert_same_as_native("dpkg", "--status", "dpkg")
