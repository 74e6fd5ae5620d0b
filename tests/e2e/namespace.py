"""Moves this process, for good, into a network that has only loopback and so no route out."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C
MNT_DETACH = 2
IFF_UP = 1

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: Path | str, target: str, flags: int) -> None:
    check(libc.mount(os.fsencode(source), target.encode(), None, flags, None), f"mount {target}")


def cover(target: str, source: Path) -> None:
    """Shows `source` at `target`, to this process and its children only. Call `enter` first."""
    if Path(target).exists():
        mount(source, target, MS_BIND)


def make_private(directory: str) -> None:
    """Likewise covers a directory with an empty one."""
    check(libc.mount(b"none", directory.encode(), b"tmpfs", 0, None), f"mount {directory}")


def add_address(label: str, address: str) -> None:
    if ":" in address:
        packed = socket.inet_pton(socket.AF_INET6, address)
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as control:
            request = struct.pack("16sIi", packed, 128, socket.if_nametoindex("lo"))
            fcntl.ioctl(control, SIOCSIFADDR, request)
        return
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        for call, value in ((SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.255")):
            fields = (label.encode(), socket.AF_INET, 0, socket.inet_aton(value))
            fcntl.ioctl(control, call, struct.pack("16sHH4s16x", *fields))


def assert_no_way_out() -> None:
    """Reads the kernel's tables, and sends nothing."""
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    devices = {line.split()[0] for line in routes}
    devices.update(
        line.split()[-1] for line in Path("/proc/self/net/ipv6_route").read_text().splitlines()
    )
    # Some kernels give every namespace tunnel devices, which are down and have no routes.
    if devices - {"lo"}:
        raise AssertionError(f"the lab's network has routes through {sorted(devices)}")


def enter(*addresses: str) -> None:
    """Puts `addresses` on the new loopback device. The caller must have no other thread."""
    uid, gid, before = os.geteuid(), os.getegid(), os.stat("/proc/self/ns/net")
    check(libc.unshare(CLONE_NEWNET | CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)), "unshare")
    if os.path.samestat(before, os.stat("/proc/self/ns/net")):
        raise AssertionError("still in the host's network")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    mount("none", "/", MS_REC | MS_PRIVATE)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    for index, address in enumerate(addresses):
        add_address(f"lo:{index}", address)
    Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    assert_no_way_out()
