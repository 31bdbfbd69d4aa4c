"""The stored model and the synthetic tables. `released/` was captured from them, so they must not change."""

import csv
import hashlib
import random
import re
import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import NormalDist

STORED_MODEL = Path(__file__).with_name("format-1") / "model"
STORED_MODEL_ID = "3984654d"
START_TIME = datetime(2024, 4, 1, tzinfo=UTC)
REPLAYED_ROW_COUNT = 150  # sent before the replay is interrupted
PENDING_ROW_COUNT = 5


def generate_rows(times):
    """Return one labelled row with the stored model's fields for each of `times`."""
    uniform = random.Random(0).random  # the only method whose sequence is stable across Python versions
    normal = NormalDist().inv_cdf
    return [
        {
            "id": f"row-{index}",
            "when": time.isoformat(),
            "amount": round(1 + 60 * uniform(), 2),
            "risk": round(normal(uniform()) + 2.5 * (index % 8 == 3), 4),
            "noise": None if index % 9 == 2 else round(normal(uniform()), 4),
            "channel": ("shop", "shop", "web", "atm")[int(4 * uniform())],
            "abroad": "true" if uniform() < 0.1 else "false",
            "opened": (START_TIME - timedelta(days=1 + int(900 * uniform()))).isoformat(),
            "fraud": int(index % 8 == 3),
        }
        for index, time in enumerate(times)
    ]


HISTORY_ROWS = generate_rows(START_TIME + timedelta(minutes=4 * index) for index in range(720))  # two days
# The pending rows are years later than the others, so that a paced replay is always interrupted at the same row.
REPLAY_ROWS = generate_rows(
    START_TIME + timedelta(seconds=20 * index, days=3650 * (index >= REPLAYED_ROW_COUNT))
    for index in range(REPLAYED_ROW_COUNT + PENDING_ROW_COUNT)
)


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def build_event(event_id, **overrides):
    """Return an event in the first hour of `REPLAY_ROWS`. Without `overrides`, it raises an alert."""
    fields = {"when": "2024-04-01T00:55:00+00:00", "amount": 20.0, "risk": 3.5, "noise": 0.1, "channel": "web"}
    return {"id": event_id, **fields, "abroad": False, "opened": "2024-03-04T00:00:00+00:00"} | overrides


def compute_replay_key(topic_id):
    """Return the key under which the release stores its progress in replaying `REPLAY_ROWS` to topic `topic_id`."""
    columns = ("\n".join(str(row[name]) for row in REPLAY_ROWS if row[name] is not None) for name in REPLAY_ROWS[0])
    table_digest = hashlib.sha256(re.sub("[0.,]", "", "".join(columns)).encode()).hexdigest()
    row_indexes = struct.pack(f"<{len(REPLAY_ROWS)}q", *range(len(REPLAY_ROWS)))
    return f"replay.{hashlib.sha256((topic_id + table_digest).encode() + row_indexes).hexdigest()[:16]}"
