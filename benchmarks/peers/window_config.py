"""The configuration of the peer that computes card windows. It imports no peer library, so the harness can use it."""

from typing import Any, Literal

import msgspec

type WindowMethod = Literal["sliding-windows", "custom-state"]


class WindowPeerConfig(msgspec.Struct):
    """The peer's only command-line argument, encoded as JSON."""

    method: WindowMethod
    bootstrap_servers: str
    group_id: str
    input_topic: str
    output_topic: str
    state_directory: str
    windows_ms: list[int]  # in ascending order
    sampled_cards: list[str]  # whose results are published
    commit_event_count: int
    consumer_properties: dict[str, Any]  # the worker's librdkafka settings
