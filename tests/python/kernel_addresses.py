"""Says which files hold an `address` of kernel code, and which the `function` vfs_read.

It looks for text, 64-bit words and varints, also inside gzip, base64 and Parquet.
"""

import base64
import re
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path


def kernel_code() -> range:
    symbols = (line.split() for line in Path("/proc/kallsyms").read_text().splitlines())
    addresses = [int(symbol[0], 16) for symbol in symbols if symbol[1] in "tT"]
    assert min(addresses) > 1 << 63, "/proc/kallsyms hides its addresses"
    return range(min(addresses), max(addresses) + 1)


def numbers(data: bytes) -> Iterator[int]:
    for text in re.findall(rb"(?i)ff[0-9a-f]{14}", data):
        yield int(text, 16)
    for text in re.findall(rb"-\d{8,19}|\d{20}", data):
        yield int(text) % (1 << 64)
    for word in re.findall(rb"(?s)(?=(.{6}\xff\xff))", data):
        yield int.from_bytes(word, "little")
    for varint in re.findall(rb"[\x80-\xff]{9}\x01", data):
        yield sum((byte & 127) << 7 * place for place, byte in enumerate(varint))


def unpacked(data: bytes) -> Iterator[bytes]:
    yield data
    for gzip in re.finditer(rb"\x1f\x8b\x08", data):
        try:
            yield from unpacked(zlib.decompressobj(31).decompress(data[gzip.start() :]))
        except zlib.error:
            continue
    for text in re.findall(rb"H4sI(?:[\w+/=]{4})+", data):
        yield from unpacked(base64.b64decode(text))
    if data.endswith(b"PAR1"):
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(data[data.index(b"PAR1") :])
            query = f"FROM read_parquet('{file.name}')"
            yield subprocess.check_output(["duckdb", "-csv", "-c", query])


code = kernel_code()
for name in sys.argv[1:]:
    parts = list(unpacked(Path(name).read_bytes()))
    if any(number in code for part in parts for number in numbers(part)):
        print("address", name)
    if any(b"vfs_read" in part for part in parts):
        print("function", name)
