"""The limits on files, locks, pipes and terminals that no errno alone shows; see bounds.py."""

from bounds import BoundsTest, row


class Files(BoundsTest):
    @row("bytes from one `getdents`", "128 KiB")
    def test_listing(self):
        program = """
            os.mkdir("many")
            for n in range(600):
                os.mknod(f"many/{n:0236}")  # 256 bytes in a listing
            directory, room = os.open("many", 0), ctypes.create_string_buffer(1 << 20)
            print(*(libc.syscall(217, directory, room, len(room)) // 256 for _ in range(3)))
        """
        self.assertEqual(self.guest(program), "511 89 0")  # The dots come first.

    @row("processes in a deadlock", "32")
    def test_deadlock(self):
        program = """
            def state(pid):
                return open(f"/proc/{pid}/stat").read().split()[2]
            def ring(size):
                file, (told, tell) = open(f"ring{size}", "w"), os.pipe()
                def member(own):
                    fcntl.lockf(file, fcntl.LOCK_EX, 1, own)
                    os.write(tell, b"x")
                    if own == 0:
                        signal.sigwait([signal.SIGUSR1])
                        os.write(tell, b"x")
                    fcntl.lockf(file, fcntl.LOCK_EX, 1, (own - 1) % size)
                pids = []
                for own in range(size):
                    pids.append(child(lambda: member(own)))
                    os.read(told, 1)
                    until(lambda: state(pids[-1]) == "S")
                os.kill(pids[0], signal.SIGUSR1)
                os.read(told, 1)
                until(lambda: state(pids[0]) in "SZ")
                os.kill(pids[0], signal.SIGKILL)
                return errno.errorcode.get(status(pids[0]), "waits")
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            print(ring(32), ring(33))
        """
        self.assertEqual(self.guest(program), "EDEADLOCK waits")

    @row("time to give up a lease", "45 s")
    def test_lease(self):
        program = """
            print(*sysctl("fs.lease-break-time"))
            sysctl("fs.lease-break-time", 1)
            signal.signal(signal.SIGIO, signal.SIG_IGN)
            holder = os.open("leased", os.O_RDONLY | os.O_CREAT)
            fcntl.fcntl(holder, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            start = time.monotonic()
            os.open("leased", os.O_WRONLY)
            print(time.monotonic() - start >= 1, open("/proc/locks").readlines())
        """
        self.assertEqual(self.guest(program), "45 True []")

    @row("bytes queued in each direction", "16 KiB", "4,095", "2 KiB")
    def test_terminal(self):
        program = """
            import tty
            ends = os.openpty()
            tty.setraw(ends[1])
            for end in ends:
                os.set_blocking(end, False)
                attempt(lambda _: os.write(end, b"x"), range(99_999))
        """
        self.assertEqual(self.guest(program), f"{16_384 + 4095} EAGAIN {16_384 - 2048} EAGAIN")

    @row("pages in all pipes", "16,384")
    @row("a pipe's size", "64 KiB")
    def test_pipes(self):
        program = """
            os.setuid(1)
            pages = [fcntl.fcntl(os.pipe()[0], fcntl.F_GETPIPE_SZ) // 4096 for _ in range(1025)]
            print(pages[0], sum(pages[:-1]), pages[-1])
        """
        self.assertEqual(self.guest(program), "16 16384 2")

    @row("bytes in one `splice`", "1 MiB")
    def test_splice(self):
        program = """
            (source, filler), (_, sink) = os.pipe(), os.pipe()
            for end in (source, sink):
                fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 4 << 20)
            os.write(filler, bytes(2 << 20))
            print(libc.tee(source, sink, 2 << 20, 0), os.splice(source, sink, 2 << 20))
        """
        self.assertEqual(self.guest(program), "1048576 1048576")

    @row("a line in canonical mode", "4,095")
    def test_line(self):
        program = r"""
            master, slave = os.openpty()
            for size in (4095, 4096):
                os.write(master, b"x" * size + b"\n")
                print(os.read(slave, 9999) == b"x" * 4095 + b"\n")
        """
        self.assertEqual(self.guest(program), "True True")

    @row("events waiting in one inotify", "16,384")
    def test_events(self):
        program = """
            events = libc.inotify_init()
            libc.inotify_add_watch(events, b".", 0x300)  # IN_CREATE and IN_DELETE
            for _ in range(16_384 // 2 + 9):
                os.mknod("name")
                os.unlink("name")
            seen = os.read(events, 1 << 20)
            print(seen.count(b"name"), hex(struct.unpack("4xI8x", seen[-16:])[0]))
        """
        self.assertEqual(self.guest(program), "16384 0x4000")  # IN_Q_OVERFLOW
