"""A stand-in for Pyroscope, with its limits, and for an OTLP server that fails.

Prints `port N`, and logs each request as a JSON line. A route's first requests get the answers
given: a status, `slow`, `partial`, `drop`, or `poison`, which is 500 for that body from then on.
While the file `LOG.down` exists, all are dropped.
"""

import argparse
import gzip
import json
import re
import ssl
import threading
import time
import uuid
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.profiles.v1development import (
    profiles_service_pb2 as service,
)

# The id, the start and the counts by stack of each profile.
Profiles = list[tuple[str, int, Counter[str]]]


def otlp(body: bytes) -> Profiles:
    request = service.ExportProfilesServiceRequest.FromString(gzip.decompress(body))
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "unknown fields"
    tables = request.dictionary
    assert len(tables.ListFields()) == 7, "a table is missing"
    for field, table in tables.ListFields():
        assert table[0] == type(table[0])(), f"{field.name} lacks its zero value"
    texts = tables.string_table
    profiles: Profiles = []
    for resource in request.resource_profiles:
        keys = {pair.key for pair in resource.resource.attributes}
        assert {"service.name", "host.name"} <= keys, keys
        for profile in resource.scope_profiles[0].profiles:
            assert texts[profile.sample_type.type_strindex] == "samples"
            assert profile.period > 0 and len(profile.profile_id) == 16
            counts: Counter[str] = Counter()
            for sample in profile.samples:
                names = [
                    texts[tables.function_table[line.function_index].name_strindex]
                    for index in tables.stack_table[sample.stack_index].location_indices
                    for line in tables.location_table[index].lines
                ]
                counts[";".join(reversed(names))] += sum(sample.values)
            profiles.append((profile.profile_id.hex(), profile.time_unix_nano, counts))
    return profiles


def fields(message: bytes) -> defaultdict[int, list[Any]]:
    found = defaultdict(list)
    unknown: Any = UnknownFieldSet(Empty.FromString(message))
    for field in unknown:
        found[field.field_number].append(field.data)
    return found


def unpack(data: bytes) -> list[int]:
    varints = re.findall(rb"[\x80-\xff]*[\x00-\x7f]", data)
    return [sum((b & 127) << 7 * n for n, b in enumerate(it)) for it in varints]


def pyroscope(body: bytes) -> Profiles:
    profiles: Profiles = []
    burst = 0
    for series in map(fields, fields(body)[1]):
        labels = {pair[1][0]: pair[2][0] for pair in map(fields, series[1])}
        assert len(labels) == len(series[1]), "a label is repeated"
        assert {b"__name__", b"service_name"} <= labels.keys(), labels
        for name, value in labels.items():
            assert re.fullmatch(rb"[a-zA-Z_]\w*", name) and len(value) <= 2048, name
        for raw in map(fields, series[2]):
            plain = gzip.decompress(raw[1][0])
            burst += len(plain)
            pprof = fields(plain)
            assert burst <= 2e6 and len(pprof[2]) <= 16000, "too large"
            assert -600 < time.time() - pprof[9][0] / 1e9 < 3600, "out of the window"
            assert pprof[11], "no period type"
            functions = {f[1][0]: pprof[6][f[2][0]] for f in map(fields, pprof[5])}
            locations = {
                location[1][0]: [functions[fields(it)[1][0]] for it in location[4]]
                for location in map(fields, pprof[4])
            }
            counts: Counter[str] = Counter()
            for sample in map(fields, pprof[2]):
                assert len(labels) + len(sample[3]) <= 30, "too many labels"
                ids = unpack(b"".join(sample[1]))
                names = [name.decode() for it in ids for name in locations[it]]
                counts[";".join(reversed(names))] += unpack(sample[2][0])[0]
            profiles.append((uuid.UUID(raw[2][0].decode()).hex, pprof[9][0], counts))
    return profiles


ROUTES = {
    "/v1development/profiles": (otlp, "application/x-protobuf"),
    "/push.v1.PusherService/Push": (pyroscope, "application/proto"),
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if Path(f"{options.log}.down").exists():
            return
        decode, content_type = ROUTES[self.path]
        answer = next(answers[self.path], "200")
        if answer == "poison" or body in poisoned:
            poisoned.add(body)
            answer = "500"
        try:
            assert self.headers["Content-Type"] == content_type
            assert (self.headers["Content-Encoding"] == "gzip") == (decode is otlp)
            profiles, fault = decode(body), None
        except Exception as error:  # noqa: BLE001
            profiles, fault, answer = [], repr(error), "400"
        reply = service.ExportProfilesServiceResponse()
        if answer == "partial" and decode is otlp:
            reply.partial_success.rejected_profiles = len(profiles)
        elif answer in ("slow", "partial"):
            time.sleep(answer == "slow")
            answer = "200"
        entry = {
            "sink": decode.__name__,
            "time": time.monotonic(),
            "answer": answer,
            "fault": fault,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "profiles": profiles,
        }
        with lock, open(options.log, "a") as log:
            print(json.dumps(entry), file=log)
        if answer != "drop":
            self.send_response(200 if answer == "partial" else int(answer))
            if answer == "429":
                self.send_header("Retry-After", "1")
            self.send_header("Location", "/login")
            self.send_header("Content-Length", str(reply.ByteSize()))
            self.end_headers()
            self.wfile.write(reply.SerializeToString())

    def do_GET(self) -> None:
        """The page that a redirect leads to."""
        self.send_response(200)
        self.end_headers()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("log")
parser.add_argument("answers", nargs="*")
parser.add_argument("--tls", help="a PEM file with the key and the certificate")
options = parser.parse_args()
answers = {route: iter(options.answers) for route in ROUTES}
poisoned: set[bytes] = set()
lock = threading.Lock()
Path(options.log).touch()
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if options.tls:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(options.tls)
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("port", server.server_port, flush=True)
server.serve_forever()
