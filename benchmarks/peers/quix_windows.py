"""Quix Streams computing each card's count, sum and mean over exact sliding windows, in one of two ways.

`sliding-windows` uses the library's window operator, once for each window. `custom-state` bypasses it: one stateful
function keeps a card's times and amounts under one key, which takes one read and one write for each event.

Both use RocksDB with a changelog and deliver at least once. Each result includes its own event, and is published only
for a sample of cards, so that output costs almost nothing. The garbage collector is tuned as in the worker.
"""

import gc
import sys
from bisect import bisect_right
from datetime import datetime
from functools import partial
from typing import Any

import msgspec
from quixstreams import Application, State
from quixstreams.dataframe.windows import Count, Sum

from .job import BATCH_TIMEOUT_SECONDS, PRODUCER_PROPERTIES
from .window_config import WindowPeerConfig

type _Result = tuple[int, int, float, float]  # the window's milliseconds, the count, the sum and the mean


class _Event(msgspec.Struct, gc=False):
    time: datetime
    amount: float


def update_card_state(
    windows_ms: list[int], amount: float, _key: bytes, time_ms: int, _headers: object, state: State
) -> list[_Result]:
    """Add an event to its card's `state`, and return its result for each of `windows_ms`, which are ascending."""
    times_ms, amounts = state.get("events", ([], []))
    first_index = bisect_right(times_ms, time_ms - windows_ms[-1])
    end_index = bisect_right(times_ms, time_ms) + 1
    times_ms.insert(end_index - 1, time_ms)
    amounts.insert(end_index - 1, amount)
    state.set("events", (times_ms[first_index:], amounts[first_index:]))
    results = []
    for window_ms in windows_ms:
        start_index = bisect_right(times_ms, time_ms - window_ms)
        count, total = end_index - start_index, sum(amounts[start_index:end_index])
        results.append((window_ms, count, total, total / count))
    return results


def convert_window(window_ms: int, window: dict[str, Any]) -> list[_Result]:
    """Return the result of the operator's `window`. Deriving the mean is faster than a third aggregation."""
    return [(window_ms, window["count"], window["total"], window["total"] / window["count"])]


def main() -> None:
    config = msgspec.json.decode(sys.argv[1], type=WindowPeerConfig)
    app = Application(
        config.bootstrap_servers,
        consumer_group=config.group_id,
        commit_every=config.commit_event_count,
        consumer_poll_timeout=BATCH_TIMEOUT_SECONDS,
        consumer_extra_config=config.consumer_properties,
        # Each checkpoint writes many small changelog records at once, so they are batched.
        producer_extra_config=PRODUCER_PROPERTIES | {"linger.ms": 20},
        state_dir=config.state_directory,
        broker_availability_timeout=0,  # A nonzero timeout is checked for every event.
        loglevel="WARNING",
    )
    decode_event = msgspec.json.Decoder(_Event).decode
    input_topic = app.topic(config.input_topic, key_deserializer="bytes", value_deserializer="bytes")
    output_topic = app.topic(config.output_topic, key_serializer="bytes", value_serializer="json")
    events = app.dataframe(input_topic).apply(decode_event)
    events = events.set_timestamp(lambda event, *_: int(event.time.timestamp() * 1000))
    amounts = events.apply(lambda event: event.amount)
    if config.method == "custom-state":
        branches = [amounts.apply(partial(update_card_state, config.windows_ms), stateful=True, metadata=True)]
    else:
        # The operator's windows include both bounds.
        branches = [
            amounts.sliding_window(window_ms - 1)
            .agg(count=Count(), total=Sum())
            .current()
            .apply(partial(convert_window, window_ms))
            for window_ms in config.windows_ms
        ]
    sampled_keys = frozenset(card.encode() for card in config.sampled_cards)
    for branch in branches:
        branch.filter(lambda _results, key, *_: key in sampled_keys, metadata=True).to_topic(output_topic)
    gc.freeze()
    gc.set_threshold(200_000)
    app.run()


if __name__ == "__main__":
    main()
