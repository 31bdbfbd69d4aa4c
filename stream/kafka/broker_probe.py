"""Tests a broker's address with a plain socket, since librdkafka reports most connection faults as a timeout."""

import enum
import ipaddress
import re
import socket
import struct
import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from ..threads import run_in_daemon_thread

DEFAULT_PORT = 9092
PROBE_TIMEOUT_SECONDS = 2.0

# Size, API key, version, correlation id and client id. Kafka answers this request before authentication.
_API_VERSIONS_REQUEST = struct.pack(">ihhih9s", 19, 18, 0, 0, 9, b"fraudline")


class BrokerAddress(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"


class ProbeResult(enum.Enum):
    RESPONSIVE = enum.auto()  # it sent data or closed the connection, as a TLS listener does
    REFUSED = enum.auto()
    UNRESPONSIVE = enum.auto()  # the kernel accepted the connection, but the process sent nothing
    UNREACHABLE = enum.auto()
    UNRESOLVED = enum.auto()


def parse_bootstrap_servers(bootstrap_servers: str) -> list[BrokerAddress]:
    """Return the valid addresses in `bootstrap_servers`, which has librdkafka's syntax."""
    addresses = []
    for entry in re.findall(r"[^,\s]+", bootstrap_servers):
        if match := re.fullmatch(r"(?:\w+://)?(?:\[(.+)\]|([^:/]*))(?::(\d{1,5}))?/?", entry):
            addresses.append(BrokerAddress(match[1] or match[2] or "localhost", int(match[3] or DEFAULT_PORT)))
    return [address for address in addresses if address.port < 1 << 16]


def probe_brokers(addresses: Iterable[BrokerAddress]) -> dict[BrokerAddress, ProbeResult]:
    """Probe `addresses` concurrently, within twice `PROBE_TIMEOUT_SECONDS`."""
    futures = {address: run_in_daemon_thread(partial(_probe_broker, address), "broker-probe") for address in addresses}
    deadline = time.monotonic() + 2 * PROBE_TIMEOUT_SECONDS
    results = {}
    for address, future in futures.items():
        try:
            results[address] = future.result(max(0, deadline - time.monotonic()))
        except TimeoutError:  # name resolution has no timeout of its own
            results[address] = ProbeResult.UNREACHABLE
    return results


def _probe_broker(address: BrokerAddress) -> ProbeResult:
    try:
        connection = socket.create_connection(address, PROBE_TIMEOUT_SECONDS, all_errors=True)
    except socket.gaierror, UnicodeError:
        return ProbeResult.UNRESOLVED
    except ExceptionGroup as errors:  # one for each IP address of the host
        return ProbeResult.REFUSED if errors.subgroup(ConnectionRefusedError) else ProbeResult.UNREACHABLE
    with connection:
        try:
            connection.sendall(_API_VERSIONS_REQUEST)
            connection.recv(1 << 16)
        except TimeoutError:
            return ProbeResult.UNRESPONSIVE
        except OSError:
            pass
    return ProbeResult.RESPONSIVE
