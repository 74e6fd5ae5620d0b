/* Terminal settings and requests. */
#pragma once

#include <stdint.h>

#include "abi/fs.h" /* TCGETS and FIONREAD */

#define LINUX_TCSETS 0x5402
#define LINUX_TCSETSW 0x5403
#define LINUX_TCSETSF 0x5404
#define LINUX_TCGETA 0x5405
#define LINUX_TCSETA 0x5406
#define LINUX_TCSETAW 0x5407
#define LINUX_TCSETAF 0x5408
#define LINUX_TCSBRK 0x5409
#define LINUX_TCXONC 0x540a
#define LINUX_TCFLSH 0x540b
#define LINUX_TIOCEXCL 0x540c
#define LINUX_TIOCNXCL 0x540d
#define LINUX_TIOCSCTTY 0x540e
#define LINUX_TIOCGPGRP 0x540f
#define LINUX_TIOCSPGRP 0x5410
#define LINUX_TIOCOUTQ 0x5411
#define LINUX_TIOCSTI 0x5412
#define LINUX_TIOCGWINSZ 0x5413
#define LINUX_TIOCSWINSZ 0x5414
#define LINUX_TIOCGSOFTCAR 0x5419
#define LINUX_TIOCSSOFTCAR 0x541a
#define LINUX_TIOCPKT 0x5420
#define LINUX_TIOCNOTTY 0x5422
#define LINUX_TIOCSETD 0x5423
#define LINUX_TIOCGETD 0x5424
#define LINUX_TCSBRKP 0x5425
#define LINUX_TIOCSBRK 0x5427
#define LINUX_TIOCCBRK 0x5428
#define LINUX_TIOCGSID 0x5429
#define LINUX_TCGETS2 0x802c542a
#define LINUX_TCSETS2 0x402c542b
#define LINUX_TCSETSW2 0x402c542c
#define LINUX_TCSETSF2 0x402c542d
#define LINUX_TIOCGPTN 0x80045430
#define LINUX_TIOCSPTLCK 0x40045431
#define LINUX_TIOCGDEV 0x80045432
#define LINUX_TIOCSIG 0x40045436
#define LINUX_TIOCVHANGUP 0x5437
#define LINUX_TIOCGPKT 0x80045438
#define LINUX_TIOCGPTLCK 0x80045439
#define LINUX_TIOCGEXCL 0x80045440
#define LINUX_TIOCGPTPEER 0x5441
#define LINUX_TIOCGLCKTRMIOS 0x5456
#define LINUX_TIOCSLCKTRMIOS 0x5457

#define LINUX_TIOCPKT_DATA 0
#define LINUX_TIOCPKT_FLUSHREAD 0x1
#define LINUX_TIOCPKT_FLUSHWRITE 0x2
#define LINUX_TIOCPKT_STOP 0x4
#define LINUX_TIOCPKT_START 0x8
#define LINUX_TIOCPKT_NOSTOP 0x10
#define LINUX_TIOCPKT_DOSTOP 0x20
#define LINUX_TIOCPKT_IOCTL 0x40

#define LINUX_TCOOFF 0
#define LINUX_TCIOFF 0x2
#define LINUX_TCION 0x3
#define LINUX_TCIFLUSH 0
#define LINUX_TCOFLUSH 0x1
#define LINUX_TCIOFLUSH 0x2

#define LINUX_VINTR 0
#define LINUX_VQUIT 1
#define LINUX_VERASE 2
#define LINUX_VKILL 3
#define LINUX_VEOF 4
#define LINUX_VTIME 5
#define LINUX_VMIN 6
#define LINUX_VSTART 8
#define LINUX_VSTOP 9
#define LINUX_VSUSP 10
#define LINUX_VEOL 11
#define LINUX_VREPRINT 12
#define LINUX_VDISCARD 13
#define LINUX_VWERASE 14
#define LINUX_VLNEXT 15
#define LINUX_VEOL2 16

#define LINUX_PARMRK 0x8
#define LINUX_ISTRIP 0x20
#define LINUX_INLCR 0x40
#define LINUX_IGNCR 0x80
#define LINUX_ICRNL 0x100
#define LINUX_IUCLC 0x200
#define LINUX_IXON 0x400
#define LINUX_IXANY 0x800
#define LINUX_IUTF8 0x4000

#define LINUX_OPOST 0x1
#define LINUX_OLCUC 0x2
#define LINUX_ONLCR 0x4
#define LINUX_OCRNL 0x8
#define LINUX_ONOCR 0x10
#define LINUX_ONLRET 0x20
#define LINUX_TABDLY 0x1800
#define LINUX_XTABS 0x1800

#define LINUX_CBAUD 0x100f
#define LINUX_CBAUDEX 0x1000
#define LINUX_BOTHER 0x1000
#define LINUX_B38400 0xf
#define LINUX_CSIZE 0x30
#define LINUX_CS8 0x30
#define LINUX_CREAD 0x80
#define LINUX_PARENB 0x100
#define LINUX_CLOCAL 0x800
#define LINUX_IBSHIFT 16

#define LINUX_ISIG 0x1
#define LINUX_ICANON 0x2
#define LINUX_ECHO 0x8
#define LINUX_ECHOE 0x10
#define LINUX_ECHOK 0x20
#define LINUX_ECHONL 0x40
#define LINUX_NOFLSH 0x80
#define LINUX_TOSTOP 0x100
#define LINUX_ECHOCTL 0x200
#define LINUX_ECHOPRT 0x400
#define LINUX_ECHOKE 0x800
#define LINUX_IEXTEN 0x8000
#define LINUX_EXTPROC 0x10000

#define LINUX_NCCS 19

/* As TCGETS gives it, which is not libc's struct. */
struct linux_termios {
    uint32_t iflag, oflag, cflag, lflag;
    uint8_t line, cc[LINUX_NCCS];
};

struct linux_termios2 {
    struct linux_termios base;
    uint32_t input_speed, output_speed;
};

struct linux_termio {
    uint16_t iflag, oflag, cflag, lflag;
    uint8_t line, cc[8];
};

struct linux_winsize {
    uint16_t rows, columns, x_pixels, y_pixels;
};
