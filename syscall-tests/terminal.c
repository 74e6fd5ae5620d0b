/* Ptys: devpts, the line discipline, output processing, flow control and packet mode. */
#include <sys/sysmacros.h>

#include "terminals.h"

/* Types `keys` on a new pty with these changes, and checks the echo and the first line. */
#define ASSERT_EDITS(change, keys, echoed, line)                                                   \
    do {                                                                                           \
        struct pty pty_ = open_pty();                                                              \
        CHANGE_SETTINGS(pty_.slave, change);                                                       \
        assert_writes(pty_.master, keys);                                                          \
        expect(pty_.master, echoed);                                                               \
        assert_reads(pty_.slave, line);                                                            \
        close_pty(pty_);                                                                           \
    } while (0)
#define NO_CHANGE (void)t
#define RUBOUT "\b \b"

TEST(a_slave_is_locked_at_first_and_goes_with_its_master)
{
    int master = must_open("/dev/ptmx", O_RDWR | O_NOCTTY);
    const char *name = ptsname(master);
    struct stat node = status_of(name);
    assert_true(S_ISCHR(node.st_mode));
    assert_int_equal(node.st_uid, geteuid());
    assert_int_equal(node.st_rdev, makedev(136, ioctl_int(master, TIOCGPTN)));
    assert_int_equal(ioctl_int(master, TIOCGPTLCK), 1);
    assert_fails(open(name, O_RDWR | O_NOCTTY), EIO);

    assert_ok(unlockpt(master));
    int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
    assert_ok(slave);
    assert_string_equal(ttyname(slave), name);
    assert_fails(ioctl(slave, TIOCGPTN, &(int){0}), ENOTTY);
    assert_fails(lseek(slave, 0, SEEK_SET), ESPIPE);
    assert_ok(close(master));
    assert_fails(access(name, F_OK), ENOENT);
    assert_ok(close(slave));
}

TEST(both_ends_share_the_settings_and_the_size)
{
    struct pty pty = open_pty();
    struct termios settings;
    assert_ok(tcgetattr(pty.master, &settings));
    assert_int_equal(settings.c_iflag, ICRNL | IXON);
    assert_int_equal(settings.c_oflag, OPOST | ONLCR);
    assert_int_equal(settings.c_lflag,
                     ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN);
    CHANGE_SETTINGS(pty.master, cfsetspeed(&t, B9600));
    assert_ok(tcgetattr(pty.slave, &settings));
    assert_int_equal(cfgetospeed(&settings), B9600);

    struct winsize size = {.ws_row = 24, .ws_col = 80}, found;
    assert_ok(ioctl(pty.master, TIOCSWINSZ, &size));
    assert_ok(ioctl(pty.slave, TIOCGWINSZ, &found));
    assert_memory_equal(&found, &size, sizeof(size));
    close_pty(pty);
}

TEST(bad_requests_fail)
{
    struct pty pty = open_pty();
    assert_fails(ioctl(pty.slave, TCGETS, BAD_POINTER), EFAULT);
    assert_fails(ioctl(pty.slave, TCSETS, BAD_POINTER), EFAULT);
    assert_fails(ioctl(pty.slave, TCSETA, BAD_POINTER), EFAULT);
    assert_fails(ioctl(pty.slave, TIOCSWINSZ, BAD_POINTER), EFAULT);
    assert_fails(ioctl(pty.slave, _IO('T', 0xf0)), ENOTTY);
    assert_fails(ioctl(pty.master, TIOCSIG, SIGKILL), EINVAL);
    assert_fails(tcflush(pty.slave, 3), EINVAL);
    assert_fails(tcflow(pty.slave, 4), EINVAL);
    assert_fails(write(pty.master, BAD_POINTER, 1), EFAULT);
    assert_fails(tcgetpgrp(pty.slave), ENOTTY);
    close_pty(pty);
}

TEST(keys_edit_the_line)
{
    ASSERT_EDITS(NO_CHANGE, "ab\177c\r", "ab" RUBOUT "c\r\n", "ac\n");
    ASSERT_EDITS(NO_CHANGE, "\177a b.\027c\n", "a b." RUBOUT RUBOUT "c\r\n", "a c\n");
    ASSERT_EDITS(NO_CHANGE, "a\001\025b\n", "a^A" RUBOUT RUBOUT RUBOUT "b\r\n", "b\n");
    ASSERT_EDITS(NO_CHANGE, "abc\t\177\n", "abc\t\b\b\b\b\b\r\n", "abc\n");
    ASSERT_EDITS(NO_CHANGE, "\026\003\n", "^\b^C\r\n", "\003\n");
    ASSERT_EDITS(NO_CHANGE, "ab\022\n", "ab^R\r\nab\r\n", "ab\n");
    ASSERT_EDITS(t.c_iflag |= IUTF8, "a\303\251\177\n", "a\303\251" RUBOUT "\r\n", "a\n");
    ASSERT_EDITS(t.c_lflag &= ~ECHOKE, "a\025b\n", "a^U\r\nb\r\n", "b\n");
    ASSERT_EDITS(t.c_lflag &= ~ECHOE, "ab\177\n", "ab^?\r\n", "a\n");
    ASSERT_EDITS(t.c_lflag |= ECHOPRT, "ab\177c\n", "ab\\b/c\r\n", "ac\n");
    ASSERT_EDITS(t.c_lflag ^= ECHO | ECHONL, "secret\n", "\r\n", "secret\n");
    ASSERT_EDITS(t.c_cc[VEOL] = ';', "a;b", "a;b", "a;");
    ASSERT_EDITS(t.c_iflag |= IGNCR | ISTRIP, "\341\r\n", "a\r\n", "a\n");
    ASSERT_EDITS(t.c_lflag |= NOFLSH, "a\003b\n", "a^Cb\r\n", "ab\n");
    ASSERT_EDITS(NO_CHANGE, "a\003b\n", "", "b\n");
}

TEST(a_read_takes_one_line_and_control_d_ends_one)
{
    struct pty pty = open_pty();
    assert_writes(pty.master, "one");
    assert_int_equal(ready(pty.slave, POLLIN), 0);
    assert_writes(pty.master, "\ntwo\004\004x");
    expect(pty.master, "one\r\ntwox");
    assert_int_equal(ready(pty.slave, POLLIN), POLLIN);
    assert_int_equal(ioctl_int(pty.slave, FIONREAD), 7);
    assert_reads(pty.slave, "one\n");
    assert_reads(pty.slave, "two");
    assert_reads(pty.slave, "");

    assert_ok(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
    assert_fails(read(pty.slave, &(char){0}, 1), EAGAIN);
    CHANGE_SETTINGS(pty.slave, t.c_lflag &= ~ICANON);
    assert_reads(pty.slave, "x");
    close_pty(pty);
}

TEST(a_line_that_is_too_long_keeps_its_end)
{
    static char line[5000];
    struct pty pty = open_pty();
    CHANGE_SETTINGS(pty.slave, t.c_lflag &= ~ECHO);
    memset(line, 'x', sizeof(line));
    line[sizeof(line) - 1] = '\n';
    assert_int_equal(write(pty.master, line, sizeof(line)), sizeof(line));
    assert_int_equal(read(pty.slave, line, sizeof(line)), 4096);
    assert_int_equal(line[4095], '\n');
    close_pty(pty);
}

TEST(vmin_and_vtime_say_when_a_raw_read_returns)
{
    struct pty pty = open_pty();
    CHANGE_SETTINGS(pty.slave, (cfmakeraw(&t), t.c_cc[VMIN] = 3));
    assert_writes(pty.master, "\003\r");
    assert_int_equal(ready(pty.slave, POLLIN), 0);
    assert_writes(pty.master, "c");
    assert_reads(pty.slave, "\003\rc");

    CHANGE_SETTINGS(pty.slave, t.c_cc[VTIME] = 1);
    assert_writes(pty.master, "d");
    assert_reads(pty.slave, "d");
    CHANGE_SETTINGS(pty.slave, t.c_cc[VMIN] = 0);
    assert_reads(pty.slave, "");
    CHANGE_SETTINGS(pty.slave, t.c_cc[VTIME] = 0);
    assert_reads(pty.slave, "");
    close_pty(pty);
}

TEST(output_is_processed)
{
    struct pty pty = open_pty();
    CHANGE_SETTINGS(pty.slave, t.c_oflag |= XTABS | ONOCR | OLCUC);
    assert_writes(pty.slave, "\rab\tc\n");
    expect(pty.master, "AB      C\r\n");
    CHANGE_SETTINGS(pty.slave, t.c_oflag &= ~OPOST);
    assert_writes(pty.slave, "a\t\n");
    expect(pty.master, "a\t\n");
    close_pty(pty);
}

TEST(long_streams_arrive_whole_in_both_directions)
{
    struct pty pty = open_pty();
    CHANGE_SETTINGS(pty.slave, cfmakeraw(&t));
    assert_carries(pty.slave, pty.master, 200000);
    assert_carries(pty.master, pty.slave, 200000);
    close_pty(pty);
}

TEST(output_stops_and_starts)
{
    struct pty pty = open_pty();
    CHANGE_SETTINGS(pty.slave, t.c_lflag &= ~ECHO);
    assert_ok(fcntl(pty.slave, F_SETFL, O_NONBLOCK));
    assert_writes(pty.master, "\023");
    assert_int_equal(ready(pty.slave, POLLIN | POLLOUT), 0);
    assert_fails(write(pty.slave, "a", 1), EAGAIN);
    assert_writes(pty.master, "\021");
    assert_int_equal(ready(pty.slave, POLLIN | POLLOUT), POLLOUT);

    /* The start key does not undo tcflow. */
    assert_ok(tcflow(pty.slave, TCOOFF));
    assert_writes(pty.master, "\021");
    assert_int_equal(ready(pty.slave, POLLIN | POLLOUT), 0);
    assert_ok(tcflow(pty.slave, TCOON));
    assert_writes(pty.slave, "b");
    expect(pty.master, "b");
    close_pty(pty);
}

TEST(packet_mode_reports_flushes_and_flow)
{
    char packet[8];
    struct pty pty = open_pty();
    assert_writes(pty.master, "lost\n");
    expect(pty.master, "lost\r\n");
    assert_ok(ioctl(pty.master, TIOCPKT, &(int){1}));
    assert_ok(tcflush(pty.slave, TCIOFLUSH));
    assert_int_equal(ready(pty.slave, POLLIN), 0);
    assert_int_equal(ready(pty.master, POLLPRI), POLLPRI);
    assert_int_equal(read(pty.master, packet, sizeof(packet)), 1);
    assert_int_equal(packet[0], TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE);

    CHANGE_SETTINGS(pty.slave, t.c_iflag &= ~IXON);
    assert_int_equal(read(pty.master, packet, sizeof(packet)), 1);
    assert_int_equal(packet[0], TIOCPKT_NOSTOP);
    assert_writes(pty.slave, "x");
    assert_int_equal(read(pty.master, packet, sizeof(packet)), 2);
    assert_memory_equal(packet, "\0x", 2);
    close_pty(pty);
}

TEST(the_master_drains_the_output_after_the_last_slave_closes)
{
    struct pty pty = open_pty();
    assert_writes(pty.slave, "last");
    assert_ok(close(pty.slave));
    expect(pty.master, "last");
    assert_fails(read(pty.master, &(char){0}, 1), EIO);
    assert_int_equal(ready(pty.master, POLLIN), POLLHUP);
    pty.slave = must_open(ptsname(pty.master), O_RDWR | O_NOCTTY);
    assert_int_equal(ready(pty.master, POLLIN), 0);
    close_pty(pty);
}

TEST(closing_the_master_hangs_up_the_slave)
{
    struct pty pty = open_pty();
    assert_ok(close(pty.master));
    assert_int_equal(read(pty.slave, &(char){0}, 1), 0);
    assert_fails(write(pty.slave, "x", 1), EIO);
    assert_fails(tcgetattr(pty.slave, &(struct termios){0}), EIO);
    assert_int_equal(ready(pty.slave, POLLIN), POLLIN | POLLERR | POLLHUP);
    assert_ok(close(pty.slave));
}

TEST_IN_CHILD(an_exclusive_terminal_cannot_be_opened_again)
{
    drop_root();
    struct pty pty = open_pty();
    assert_ok(ioctl(pty.slave, TIOCEXCL));
    assert_fails(open(ptsname(pty.master), O_RDWR | O_NOCTTY), EBUSY);
    assert_ok(ioctl(pty.slave, TIOCNXCL));
    assert_ok(open(ptsname(pty.master), O_RDWR | O_NOCTTY));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slave_is_locked_at_first_and_goes_with_its_master),
        cmocka_unit_test(both_ends_share_the_settings_and_the_size),
        cmocka_unit_test(bad_requests_fail),
        cmocka_unit_test(keys_edit_the_line),
        cmocka_unit_test(a_read_takes_one_line_and_control_d_ends_one),
        cmocka_unit_test(a_line_that_is_too_long_keeps_its_end),
        cmocka_unit_test(vmin_and_vtime_say_when_a_raw_read_returns),
        cmocka_unit_test(output_is_processed),
        cmocka_unit_test(long_streams_arrive_whole_in_both_directions),
        cmocka_unit_test(output_stops_and_starts),
        cmocka_unit_test(packet_mode_reports_flushes_and_flow),
        cmocka_unit_test(the_master_drains_the_output_after_the_last_slave_closes),
        cmocka_unit_test(closing_the_master_hangs_up_the_slave),
        cmocka_unit_test(an_exclusive_terminal_cannot_be_opened_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
