"""What config.json asks of a container's kernel. With STOCKADE_TEST_RUNTIME=runc, Linux answers."""

import os
import socket
import stat
import unittest

from oci_bundle import Bundle
from oci_lab import enter, only_stockade, succeed, wait_for

USER = {"uid": 1000, "gid": 1000}


def setUpModule():
    enter()


def owner(path):
    status = path.lstat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


class KernelTest(unittest.TestCase):
    def setUp(self):
        self.box = Bundle(self)
        self.rootfs, self.config = self.box.rootfs, self.box.config
        self.process, self.linux = self.config["process"], self.config["linux"]

    def volume(self, destination, *options):
        source = self.box.top / destination.strip("/")
        source.mkdir()
        source.chmod(0o777)
        self.box.bind(source, destination, *options)
        return source

    def tmpfs(self, destination, *options):
        entry = {"destination": destination, "type": "tmpfs", "source": "tmpfs"}
        self.config["mounts"].append({**entry, "options": list(options)})

    def sh(self, script):
        """`fails COMMAND` stands for `! COMMAND`, which `set -e` would overlook."""
        return self.box.sh(f'fails() {{ if "$@"; then echo "did: $*"; exit 1; fi; }}\n{script}')

    def words(self, script):
        return self.sh(script).split()

    def refusal(self):
        self.process["args"] = ["true"]
        result = self.box.run()
        self.assertNotEqual(result.returncode, 0)
        return result.stderr


class Owners(KernelTest):
    def test_are_the_images_and_bind_a_user(self):
        self.process["user"] = USER
        script = "stat -c %u:%g / ~/private; cat ~/private; fails touch /new; fails chown 0 ~"
        self.assertEqual(self.words(script), ["0:0", "1000:1000", "app's"])

    def test_what_a_user_makes_is_that_users(self):
        volume = self.volume("/volume")
        self.process["user"] = {**USER, "umask": 0o027}
        self.sh("for d in /tmp /volume; do cd $d; touch f; mkdir d; mkfifo p; ln -s f l; done")
        for directory in self.rootfs / "tmp", volume:
            modes = [owner(directory / name) for name in "fdpl"]
            self.assertEqual(modes, [(1000, 1000, mode) for mode in (0o640, 0o750, 0o640, 0o777)])

    @only_stockade
    def test_a_user_can_open_its_streams_by_name(self):
        self.process["user"] = USER
        self.assertEqual(self.words("echo out >/dev/stdout; echo err >/dev/stderr"), ["out"])

    def test_root_gives_files_away(self):
        volume = self.volume("/volume")
        script = """
            cd /volume; touch f; ln -s f l; mkdir d; chown 12:34 f d; chown -h 56 l; chgrp 78 f
            chmod 2750 d; touch d/inherits; chmod 0 f; echo still >>f; cat f /home/app/private
        """
        self.assertEqual(self.words(script), ["still", "app's"])
        self.assertEqual(
            [owner(volume / name) for name in ("f", "l", "d", "d/inherits")],
            [(12, 78, 0), (56, 0, 0o777), (12, 34, 0o2750), (0, 34, 0o644)],
        )

    def test_a_setuid_program_is_installed_and_loses_the_bit_with_its_owner(self):
        self.sh("touch /a /b; chmod 6755 /a /b; chown 1000 /b")
        self.assertEqual(owner(self.rootfs / "a"), (0, 0, 0o6755))
        self.assertEqual(owner(self.rootfs / "b"), (1000, 0, 0o755))

    @only_stockade
    def test_a_volume_gets_no_setuid_program(self):
        volume = self.volume("/volume")
        self.sh(
            "cd /volume; touch a; fails chmod u+s a; fails chmod g+s a; fails ln /bin/busybox b"
        )
        self.assertEqual(owner(volume / "a"), (0, 0, 0o644))

    def test_follow_the_id_mappings(self):
        mapping = [{"containerID": 0, "hostID": 100000, "size": 65536}]
        self.linux["namespaces"].append({"type": "user"})
        self.linux.update(uidMappings=mapping, gidMappings=mapping)
        for name in "", "etc", "tmp":
            os.chown(self.rootfs / name, 100000, 100000)
        script = "touch /new; chown 5:6 /new; fails chown 70000 /new; stat -c %u / /bin"
        self.assertEqual(self.words(script), ["0", "65534"])
        self.assertEqual(owner(self.rootfs / "new"), (100005, 100006, 0o644))


class Privileges(KernelTest):
    STATUS = "grep -E '^(Cap|NoNewPrivs|Groups)' /proc/self/status | cut -f2"

    def test_capabilities_and_groups(self):
        both = ["CAP_CHOWN", "CAP_KILL"]
        self.process["user"] = {**USER, "additionalGids": [30, 20]}
        self.process["capabilities"] = {
            "bounding": [*both, "CAP_SETUID"],
            **dict.fromkeys(["permitted", "effective", "inheritable"], both),
            "ambient": ["CAP_CHOWN"],
        }
        *groups, inheritable, permitted, effective, bounding, ambient, _ = self.words(self.STATUS)
        self.assertEqual(groups, ["20", "30"])
        sets = [int(text, 16) for text in (inheritable, permitted, effective, bounding, ambient)]
        self.assertEqual(sets, [0x21, 0x1, 0x1, 0xA1, 0x1])
        self.sh("chown 7 /home/app/private")

    def test_root_without_capabilities_is_bound_by_modes(self):
        self.process["capabilities"] = {}
        self.sh("fails cat /home/app/private; fails chown 1 /etc; fails hostname other")

    def test_setuid_programs(self):
        # With the bit, busybox keeps its privileges only for a few commands, such as su.
        volume = self.volume("/volume", "nosuid")
        for directory in self.rootfs / "root", volume:
            (directory / "su").write_bytes((self.rootfs / "bin/busybox").read_bytes())
            (directory / "su").chmod(0o4755)
        (self.rootfs / "etc/passwd").write_text("root::0:0::/:/bin/sh\napp::1000:1000::/:/bin/sh\n")
        self.process["user"] = USER
        script = "for d in root volume; do /$d/su -c 'id -u' || echo no; done"
        self.assertEqual(self.words(script), ["0", "no"])
        self.process["noNewPrivileges"] = True
        self.assertEqual(self.words(script), ["no", "no"])


class Mounts(KernelTest):
    def test_flags(self):
        source = self.volume("/fixed", "ro")
        self.box.bind(source, "/inert", "noexec")
        self.tmpfs("/scratch", "noexec", "nosuid", "nodev")
        script = """
            fails touch /fixed/new
            for d in /inert /scratch; do cp /bin/busybox $d/true; fails $d/true; done
            /fixed/true; grep ' /scratch ' /proc/mounts
        """
        self.assertRegex(self.sh(script), "rw,nosuid,nodev,noexec")

    def test_a_read_only_root_with_a_writable_volume(self):
        volume = self.volume("/volume")
        self.config["root"]["readonly"] = True
        self.sh("fails touch /new; touch /volume/new /dev/shm/new")
        self.assertTrue((volume / "new").exists())

    def test_tmpfs(self):
        (self.rootfs / "root").chmod(0o700)
        self.tmpfs("/own", "mode=710", "uid=5", "gid=6", "size=64k")
        self.tmpfs("/new/deep")
        self.tmpfs("/root")
        self.tmpfs("/fixed", "ro")
        script = """
            stat -c %u:%g:%a /own /new/deep /root
            fails head -c 70000 /dev/zero >/own/f; fails touch /fixed/f
        """
        self.assertEqual(self.words(script), ["5:6:710", "0:0:1777", "0:0:700"])

    def test_a_tmpfs_copies_up(self):
        (self.rootfs / "home/link").symlink_to("app/private")
        (self.rootfs / "home/large").write_bytes(os.urandom(3 << 20))
        script = "cd /home; stat -c %n:%u:%a * app/*; cat link; md5sum large"
        before = self.words(script)
        self.tmpfs("/home", "tmpcopyup")
        self.assertEqual(self.words(f"{script}; rm -r /home/*"), before)
        self.assertTrue((self.rootfs / "home/app/private").exists())

    def test_a_destination_behind_a_link_stays_in_the_container(self):
        (self.rootfs / "link").symlink_to("/../tmp")
        (self.volume("/link").joinpath("file")).write_text("inside")
        self.assertEqual(self.words("cat /tmp/file"), ["inside"])

    def test_files_and_devices(self):
        (self.box.top / "hosts").write_text("given\n")
        self.box.bind(self.box.top / "hosts", "/etc/hosts")
        self.box.bind("/dev/zero", "/zeros")
        script = "echo more >>/etc/hosts; head -c3 /zeros | wc -c"
        self.assertEqual(self.words(script), ["3"])
        self.assertEqual((self.box.top / "hosts").read_text(), "given\nmore\n")

    def test_a_socket(self):
        server = self.enterContext(socket.socket(socket.AF_UNIX))
        server.bind(str(self.box.top / "log"))
        server.listen()
        self.box.bind(self.box.top / "log", "/run/service")
        self.assertEqual(
            self.words(f"stat -c %F /run/service; fails ls {self.box.top}"), ["socket"]
        )

    def test_only_rbind_brings_the_mounts_below(self):
        for options, expected in (["rbind"], ["inner"]), (["bind"], []):
            entry = {"destination": "/outer", "source": "/var", "options": [*options, "ro"]}
            (self.box.top / "inner").touch()
            self.config["mounts"][5:] = [entry]
            script = f"ls /outer/tmp/{self.box.top.name} 2>&- | grep inner || true"
            self.assertEqual(self.words(script), expected)

    def test_shared_memory_is_mounted_once(self):
        self.assertEqual(self.words("grep -c ' /dev/shm ' /proc/mounts"), ["1"])

    def test_dev_is_there_without_a_mount(self):
        del self.config["mounts"][1:]
        self.assertEqual(self.words("echo >/dev/null; head -c2 /dev/urandom | wc -c"), ["2"])

    def test_kernel_filesystems_elsewhere(self):
        self.config["mounts"].append({"destination": "/queues", "type": "mqueue", "source": "mq"})
        self.config["mounts"].append({"destination": "/other", "type": "proc", "source": "proc"})
        self.assertEqual(self.words("touch /queues/q; cat /other/1/comm; ls /queues"), ["sh", "q"])

    def test_masked_and_read_only_paths(self):
        self.linux["maskedPaths"] = ["/proc/stat", "/etc/group", "/home/app", "/absent", "/sys/fs"]
        self.linux["readonlyPaths"] = ["/proc/sys", "/root", "/etc/passwd", "/absent"]
        script = """
            cat /proc/stat /etc/group; find /home/app /sys/fs -mindepth 1; echo gone >/etc/group
            fails touch /home/app/new; fails touch /root/new
            fails tee -a /etc/passwd; fails ls /absent
            fails tee /proc/sys/kernel/msgmax; touch /etc/new; cat /proc/sys/kernel/hostname
        """
        self.assertEqual(self.words(script), ["box"])
        self.assertIn("root", (self.rootfs / "etc/group").read_text())


class Sysctls(KernelTest):
    def test_read_back(self):
        settings = {
            "kernel.msgmax": "4321",
            "kernel.sem": "10 200 30 40",
            "fs.mqueue.msg_max": "77",
            "net.ipv4.ping_group_range": "0 0",
            "net.ipv4.ip_unprivileged_port_start": "0",
        }
        self.linux["sysctl"] = settings
        paths = " ".join(name.replace(".", "/") for name in settings)
        self.assertEqual(
            self.words(f"cd /proc/sys; cat {paths}"), " ".join(settings.values()).split()
        )

    def test_the_hosts_and_bad_ones_are_refused(self):
        for name, value in ("vm.swappiness", "1"), ("kernel.msgmax", "many"):
            self.linux["sysctl"] = {name: value}
            self.assertIn(name.split(".")[1], self.refusal())


class Seccomp(KernelTest):
    def profile(self, *rules):
        self.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": list(rules)}

    def test_binds_the_first_process_and_each_exec(self):
        self.profile({"names": ["mkdir", "no_such"], "action": "SCMP_ACT_ERRNO", "errnoRet": 28})
        self.process["args"] = ["sh", "-c", "mkdir /a; exec sleep 600"]
        self.box.start()
        wait_for(lambda: "No space left" in self.box.output(), "the first process")
        result = self.box.call("exec", self.box.id, "mkdir", "/b")
        self.assertIn("No space left", result.stderr)
        status = succeed(self.box.call("exec", self.box.id, "cat", "/proc/self/status"))
        self.assertIn("Seccomp:\t2", status)

    def test_arguments_and_actions(self):
        def mode(value):
            return {"index": 1, "value": value, "op": "SCMP_CMP_EQ"}

        masked = {"index": 1, "value": 0o7, "valueTwo": 0o7, "op": "SCMP_CMP_MASKED_EQ"}
        self.profile(
            {"names": ["chmod"], "action": "SCMP_ACT_ERRNO", "args": [mode(0o600), mode(0o640)]},
            {"names": ["chmod"], "action": "SCMP_ACT_KILL", "args": [masked]},
        )
        script = "for mode in 600 640 644 647; do chmod $mode /tmp && echo 0 || echo $?; done"
        self.assertEqual(self.words(script), ["1", "1", "0", "159"])

    def test_what_cannot_be_honoured_is_refused(self):
        for action in "SCMP_ACT_NOTIFY", "SCMP_ACT_OTHER":
            self.profile({"names": ["mkdir"], "action": action})
            self.assertRegex(self.refusal(), "SCMP_ACT_|listenerPath")
