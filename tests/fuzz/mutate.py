"""Damage to bytes, JSON, text and PNG files. Each function takes a `random.Random`."""

import copy
import json
import re
import struct
import zlib

NUMBERS = [0, 1, -1, 2, 0.5, -0.0, 1e-9, 1e-320, 255, 8193, 65536, 10**6, 1e12, 1e38, 1e308, 2**31, 2**63, 10**400]
NUMBERS += [float("nan"), float("inf"), -float("inf"), -1e30]
TEXTS = [
    "",
    " ",
    "a",
    "0",
    "..",
    "../../escaped",
    "a/b",
    "a\0b",
    "<b>&\"'",
    "\ud800",
    "²",
    "é" * 300,
    "~nobody/x",
    "{0}",
]
BINARY = (".jpg", ".exr", ".mat", ".tif", ".webp", ".bmp", ".npz", ".mp4", ".avi")
VALUES = [*NUMBERS, *TEXTS, None, True, [], {}, [[]], [None], [0, 0], {"0": 0}, json.loads("[" * 500 + "]" * 500)]


def raw(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([64, 512, len(data)])) + 1)
        size, source = rng.choice([1, 1, 2, 4, 16, 512]), rng.randrange(len(data) + 1)
        start, stop, new = rng.choice(
            [
                (at, at + 1, bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])),
                (at, at + size, rng.randbytes(size)),
                (at, at + size, rng.choice([b"\0", b"\xff", b"7"]) * size),
                (at, at + size, b""),
                (at, at, data[source : source + size]),
                (at, len(data), b""),
            ]
        )
        data[start:stop] = new
    return bytes(data)


def tree(rng, value):
    """One node is changed, dropped or doubled."""
    if isinstance(value, list | dict) and value and rng.random() < 0.9:
        value = copy.copy(value)
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if (draw := rng.random()) < 0.06:
            del value[key]
        elif draw < 0.12 and isinstance(value, list):
            value.insert(rng.randrange(len(value)), value[key])
        elif draw < 0.12:
            value[rng.choice([*TEXTS, "7", "-1", "9" * 30])] = value[key]
        else:
            value[key] = tree(rng, value[key])
        return value
    if type(value) in (int, float) and abs(value) < 1e300 and rng.random() < 0.7:
        return rng.choice([value + 1, value - 1, -value, value * 2, value * 1000, *rng.sample(NUMBERS, 5)])
    return rng.choice(VALUES)


def words(rng, data):
    """One word or number of a text is replaced."""
    if not (found := list(re.finditer(rb"[\w.+-]+|\S", data[: rng.choice([400, len(data)])]))):
        return data
    word, odd = rng.choice(found), str(rng.choice(VALUES)).encode(errors="replace")
    new = rng.choice([odd, odd, rng.choice(found)[0], b"", b"\n", b'"', word[0] * 2])
    return data[: word.start()] + new + data[word.end() :]


def png(rng, data):
    """With right checksums, so that the damage reaches the decoder."""
    chunks, at = [], 8
    while at + 12 <= len(data):
        size = int.from_bytes(data[at : at + 4])
        chunks.append([data[at + 4 : at + 8], data[at + 8 : at + 8 + size]])
        at += size + 12
    chunk = rng.choice(chunks)
    if chunk[0] == b"IDAT" and rng.random() < 0.8:
        chunk[1] = zlib.compress(raw(rng, zlib.decompress(chunk[1])))
    else:
        chunk[1] = raw(rng, chunk[1])
    packed = (struct.pack(">I", len(b)) + kind + b + struct.pack(">I", zlib.crc32(kind + b)) for kind, b in chunks)
    return data[:8] + b"".join(packed)


def file(rng, name, data):
    """Damage that suits the kind of file."""
    if rng.random() < 0.25:
        return raw(rng, data)
    if name.endswith((".json", "sums__")):
        return json.dumps(tree(rng, json.loads(data))).encode()
    if name.endswith(".png"):
        return png(rng, data)
    if name.endswith(".npy"):  # Its header is text.
        return words(rng, data[:127])[:127].ljust(127) + data[127:]
    return (raw if name.endswith(BINARY) else words)(rng, data)
