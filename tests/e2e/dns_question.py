"""Source text for guest programs that write their own DNS questions."""

QUESTION = """
import struct

def question(number, name, kind):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + labels + struct.pack("!x2H", kind, 1)
"""
