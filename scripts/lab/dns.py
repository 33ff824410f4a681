"""A DNS server that records what it is asked."""

import ipaddress
import socket
import struct
import threading
from collections.abc import Callable, Set as AbstractSet

from .seal import NAMESERVER

TYPES = {1: "A", 28: "AAAA"}
NXDOMAIN = 3


def parse_question(packet: bytes) -> tuple[str, int, int]:
    """Returns the name, the type and the offset at which the question ends."""
    labels, at = [], 12
    while length := packet[at]:
        labels.append(packet[at + 1:at + 1 + length].decode("latin-1"))
        at += 1 + length
    return ".".join(labels).lower(), int.from_bytes(packet[at + 1:at + 3], "big"), at + 5


class Dns:
    def __init__(self) -> None:
        self.queries: list[tuple[str, str]] = []  # The name, and "A", "AAAA" or a type's number.
        self.records: dict[str, tuple[list[bytes], int]] = {}
        # For a name: what to make of each answer on its way. An empty one is not sent.
        self.faults: dict[str, Callable[[bytes], bytes]] = {}
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind((NAMESERVER, 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def set(self, name: str, *addresses: str, ttl: int = 60) -> None:
        """Replaces the name's A and AAAA records."""
        self.records[name] = ([ipaddress.ip_address(address).packed for address in addresses], ttl)

    @property
    def names(self) -> AbstractSet[str]:
        """The set of names that were asked for."""
        return {name for name, _ in self.queries}

    def reset(self) -> None:
        self.queries.clear()
        self.records.clear()
        self.faults.clear()

    def _serve(self) -> None:
        while True:
            packet, client = self._socket.recvfrom(4096)
            try:
                if answer := self.faults.get(parse_question(packet)[0], bytes)(self.answer(packet)):
                    self._socket.sendto(answer, client)
            except IndexError:
                self.queries.append((repr(packet), "malformed"))

    def answer(self, packet: bytes) -> bytes:
        name, kind, end = parse_question(packet)
        self.queries.append((name, TYPES.get(kind, str(kind))))
        addresses, ttl = self.records.get(name, ([], 0))
        found = [address for address in addresses if kind == (1 if len(address) == 4 else 28)]
        flags = 0x8580 | (0 if name in self.records else NXDOMAIN)
        answers = b"".join(struct.pack("!HHHIH", 0xC00C, kind, 1, ttl, len(data)) + data for data in found)
        return packet[:2] + struct.pack("!5H", flags, 1, len(found), 0, 0) + packet[12:end] + answers
