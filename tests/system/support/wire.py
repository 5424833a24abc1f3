"""Protobuf requests written by hand, with the field numbers of pontis.Request."""

import struct


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """A varint, or packed fixed64s, or bytes."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = struct.pack(f"<{len(value)}Q", *value) if isinstance(value, list) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def packed_varints(message, number):
    """Of a short field that opens the message."""
    assert message[0] == number << 3 | 2
    numbers, shift = [], 0
    for byte in message[2 : 2 + message[1]]:
        numbers += [0] * (not shift)
        numbers[-1] |= (byte & 127) << shift
        shift = shift + 7 if byte & 128 else 0
    return numbers


def narrow(width, numbers):
    return bytes([width]) + b"".join(number.to_bytes(width, "little") for number in numbers)


PROTOCOL, SHARD_NUM, REPLY_BYTES, SKIP, KEYS, OTHERS, CUTOFFS = 1, 5, 6, 7, 8, 10, 12
WALKERS, TEXT_LENGTHS, CHOICE, GROUPS, EXCLUDED = 13, 14, 18, 25, 26
NARROW_KEYS, NARROW_OTHERS = 32, 34
NODE_0 = field(KEYS, [0])
HOP = NODE_0 + field(GROUPS, field(1, 5))
