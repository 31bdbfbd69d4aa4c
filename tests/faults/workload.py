"""A short cycle of synthetic events, and the outputs that a worker is expected to produce for them."""

import csv
import io
import json
import subprocess
from collections import Counter

import numpy as np

from fraudline.detector.decisions.policy import DecisionPolicy
from fraudline.detector.drift.detection import get_series_names
from fraudline.detector.model.storage import load_model
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.stream.metrics.counters import get_counter_names
from fraudline.stream.metrics.window_counter import WindowCounter
from tests.support.processes import FRAUDLINE

CYCLE_LENGTH = 4999  # prime, so that successive cycles send each row to every partition
ALERT_RATE = 0.02
INVALID_VALUE = "4111-1111"
INVALID_EVENT_SUFFIXES = {1000: f'"Time": "{INVALID_VALUE}"}}'.encode(), 3000: INVALID_VALUE.encode()}  # by row index


class Workload:
    """The last CYCLE_LENGTH rows of `table_path`, scored with `model_directory` and written to `output_directory`.

    The event with id n is the row with index n % CYCLE_LENGTH.
    """

    def __init__(self, table_path, model_directory, output_directory):
        self.model_directory, self.csv_path = model_directory, output_directory / "workload.csv"
        with table_path.open() as source:
            rows = list(csv.DictReader(source))[-CYCLE_LENGTH:]
        for index, row in enumerate(rows):
            del row["Class"]
            row["Time"] = 36 * 3600 + 2 * index  # spans three hourly drift windows
        with self.csv_path.open("w") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        events = [json.dumps({name: float(value) for name, value in row.items()}).encode() for row in rows]
        # A suffix omits the opening brace, so that the producer can prepend an id.
        self.event_suffixes = [INVALID_EVENT_SUFFIXES.get(index, event[1:]) for index, event in enumerate(events)]

        probabilities = [float(row["probability"]) for row in self._score_offline()]
        self.threshold_text = f"{np.quantile(probabilities, 1 - ALERT_RATE):.5f}"
        self.alert_probabilities = {
            index: float(row["probability"])
            for index, row in enumerate(self._score_offline("--threshold", self.threshold_text))
            if row["alert"] == "1"
        }
        self._model = load_model(model_directory)
        self._values = JsonDeserializer(self._model.schema).deserialize(events).values
        policy = DecisionPolicy(self._model.manifest.opinion)
        decisions = policy.decide(self._model.score(self._values), float(self.threshold_text))
        self.anomaly_indices = set(np.flatnonzero(decisions.is_anomaly).tolist())

    def get_record(self, event_id):
        """Return the key and the value of the event with `event_id`."""
        return b"%d" % event_id, b'{"id": %d, %s' % (event_id, self.event_suffixes[event_id % CYCLE_LENGTH])

    def compute_expected_ids(self, event_count):
        """Return the set of ids that each output topic must hold after `event_count` events."""
        invalid_indices = INVALID_EVENT_SUFFIXES.keys()
        indices_by_topic = {
            "alerts": self.alert_probabilities.keys() - invalid_indices,
            "anomalies": self.anomaly_indices - invalid_indices,
            "dead-letters": invalid_indices,
        }
        return {
            topic: {event_id for index in indices for event_id in range(index, event_count, CYCLE_LENGTH)}
            for topic, indices in indices_by_topic.items()
        }

    def compute_drift_counts(self, event_count):
        """Return the nonzero drift counters of one fault-free worker after `event_count` events, by hour and name."""
        model, totals = self._model, Counter()
        counter_names = get_counter_names(tuple(get_series_names(model.schema)))
        cycle_count, remainder = divmod(event_count, CYCLE_LENGTH)
        for row_count, multiplier in ((CYCLE_LENGTH, cycle_count), (remainder, 1)):
            values = self._values[[index for index in range(row_count) if index not in INVALID_EVENT_SUFFIXES]]
            times = values[:, model.schema.time_column]
            windows = WindowCounter(model).count_windows(values, model.score(values), times, [None] * len(values))
            for (_, hour), sparse_counts in windows.items():
                for counter_index, count in zip(*sparse_counts, strict=True):
                    totals[hour, counter_names[counter_index]] += int(count) * multiplier
        return +totals

    def _score_offline(self, *options):
        command = [FRAUDLINE, "score", self.csv_path, "--model", self.model_directory, *options]
        return csv.DictReader(io.StringIO(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
