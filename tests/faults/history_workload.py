"""An endless sequence of synthetic card events, and what one undisturbed worker computes for it.

Record n is in partition n % PARTITION_COUNT, and so are all records of its card. Most cards have several events within
a few thousand records, so a batch's features depend on the batches just before it, which a fault may abort.
"""

import io
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import polars as pl

from fraudline.detector.history.card_store import CardStore
from fraudline.detector.history.events import NEVER, CardEvents, FraudReports, to_ticks, to_units
from fraudline.detector.history.features import HistoryFeatures
from fraudline.detector.history.fraud_index import FraudIndex
from fraudline.detector.history.keys import compute_fingerprints
from fraudline.detector.model.storage import load_model
from fraudline.detector.pipeline import ScoringPipeline
from fraudline.detector.schema import DAY, HOUR
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.offline.datasets.history import hash_column
from fraudline.stream.settings import Settings
from fraudline.stream.state.changelog import ImportedFrauds
from tests.support.processes import FRAUDLINE

PARTITION_COUNT = Settings.partitions
CHUNK_LENGTH = 2000 * PARTITION_COUNT
KEY_NAMES = ["card", "merchant"]
START_TIME = 1_712_707_200  # 2024-04-10T00:00:00Z
EVENTS_PER_SECOND = 4  # of event time, so that no partition lags by the day of grace after which history expires
EVENTS_PER_CARD = 8
ACTIVE_CARD_COUNT, RETURNING_CARD_COUNT, RETURNING_RATE = 100, 20_000, 0.3  # the counts are per partition
MERCHANT_COUNT, FRAUD_COUNT = 5000, 2000
OUT_OF_ORDER_RATE, REDELIVERY_RATE, INVALID_RATE = 0.1, 0.01, 0.0004
MAX_REDELIVERY_OFFSETS = 500
# The longest window is shorter than the event time of 5 million records, so history expires during a full run.
HISTORY_OPTIONS = ("--card", "card", "--entity", "merchant", "--windows", "1h,1d,7d", "--label-delay", "1d")
STATELESS_OPTIONS = ("--ignore", "card", "--ignore", "merchant")
LARGE_AMOUNT = 130  # about 3% of amounts are larger


@dataclass(frozen=True)
class ExpectedResults:
    """`records` has a row for each valid record, and `stored_events` has each event that history must keep."""

    records: pl.DataFrame  # index, id, is_late, model, probability, is_alert, is_anomaly
    stored_events: CardEvents


class HistoryWorkload:
    """The events, and a history model and a stateless model that are trained for them in `output_directory`."""

    threshold_text = "0.25"

    def __init__(self, output_directory):
        table_path = output_directory / "cards.parquet"
        self.model_directory = output_directory / "history-model"
        self.stateless_model_directory = output_directory / "stateless-model"
        _generate_training_table().write_parquet(table_path)
        with ThreadPoolExecutor() as executor:
            self.model, self.stateless_model = executor.map(
                partial(_train_model, table_path),
                (self.model_directory, self.stateless_model_directory),
                (HISTORY_OPTIONS, STATELESS_OPTIONS),
            )

    def get_record(self, index):
        """Return the key and the value of the record at `index`."""
        _, keys, values = generate_chunk(index // CHUNK_LENGTH)
        return keys[index % CHUNK_LENGTH], values[index % CHUNK_LENGTH]

    def build_frauds(self, hasher):
        """Return frauds, with keys from `hasher`, that are reported during 20 days from before the first event."""
        rng = np.random.default_rng(0)
        cards = [f"card-{number}" for number in rng.integers(10 * FRAUD_COUNT, size=FRAUD_COUNT)]
        merchants = [f"merchant-{number}" for number in rng.integers(MERCHANT_COUNT // 20, size=FRAUD_COUNT)]
        return ImportedFrauds(
            np.column_stack([hasher.hash_values(cards), hasher.hash_values(merchants)]),
            hasher.hash_values(f"fraud-{number}" for number in range(FRAUD_COUNT)),
            to_ticks(START_TIME + rng.uniform(-2 * DAY, 18 * DAY, FRAUD_COUNT)),
        )

    def compute_results(self, hasher, model_ids):
        """Add the records to one history in the order of sending, and score record n with the model `model_ids[n]`."""
        frauds = self.build_frauds(hasher)
        fraud_index = FraudIndex(FraudReports(frauds.keys, frauds.reported_at, np.full(FRAUD_COUNT, NEVER)))
        store, features = CardStore(entity_count=1), HistoryFeatures.from_schema(self.model.schema)
        scored_frames, stored_events = [], []
        for chunk_index in range(-(-len(model_ids) // CHUNK_LENGTH)):
            frame, _, values = generate_chunk(chunk_index)
            frame = frame.with_columns(value=pl.Series(values)).filter("is_valid", pl.col("index") < len(model_ids))
            events = CardEvents(
                np.column_stack([hash_column(frame[name], hasher) for name in KEY_NAMES]),
                to_ticks(frame["seconds"].to_numpy()),
                to_units(frame["amount"].to_numpy()),
                compute_fingerprints(frame["id"].cast(pl.String)),
            )
            history_values, statistics = features.add_events(store, fraud_index, events, KEY_NAMES)
            stored_events.append(events.select_rows(frame["id"].is_first_distinct().to_numpy()))
            frame = frame.with_columns(is_late=statistics.is_late, model=model_ids[frame["index"].to_numpy()])
            for model in (self.model, self.stateless_model):
                if (is_selected := (frame["model"] == model.id).to_numpy()).any():
                    selected_values = history_values[is_selected]
                    scored_frames.append(self._score_rows(model, frame.filter(is_selected), selected_values))
        return ExpectedResults(pl.concat(scored_frames).sort("index"), CardEvents.concatenate(stored_events))

    def _score_rows(self, model, frame, history_values):
        values = JsonDeserializer(model.schema.input_schema).deserialize(frame["value"].to_list()).values
        values = np.hstack([values, history_values]) if model.schema.history else values
        scored = ScoringPipeline(model).score_rows(values, float(self.threshold_text))
        return frame.select("index", "id", "is_late", "model").with_columns(
            probability=scored.scores.probability,
            is_alert=scored.decisions.is_alert,
            is_anomaly=scored.decisions.is_anomaly,
        )


@lru_cache(2)
def generate_chunk(chunk_index):
    """Return the columns, the keys and the values of the CHUNK_LENGTH records from `chunk_index` * CHUNK_LENGTH.

    An event's id is the index of its first record. An invalid record has its id as its key.
    """
    rng, rows = np.random.default_rng(chunk_index), np.arange(CHUNK_LENGTH)
    indices = chunk_index * CHUNK_LENGTH + rows

    def draw_mask(rate):
        return rng.random(CHUNK_LENGTH) < rate

    newest_cards = indices // (PARTITION_COUNT * EVENTS_PER_CARD) + ACTIVE_CARD_COUNT
    pool_sizes = np.where(draw_mask(RETURNING_RATE), RETURNING_CARD_COUNT, ACTIVE_CARD_COUNT)
    card_ages = rng.integers(np.minimum(newest_cards, pool_sizes))
    cards = (newest_cards - card_ages) * PARTITION_COUNT + indices % PARTITION_COUNT
    # An out-of-order event precedes the previous record of its partition, on that record's card.
    out_of_order_rows = np.flatnonzero(draw_mask(OUT_OF_ORDER_RATE) & (rows >= PARTITION_COUNT))
    cards[out_of_order_rows] = cards[out_of_order_rows - PARTITION_COUNT]
    seconds = START_TIME + indices // EVENTS_PER_SECOND
    seconds[out_of_order_rows] -= rng.integers(10, HOUR, len(out_of_order_rows))
    frame = pl.DataFrame(
        {
            "id": indices,
            "seconds": seconds,
            "card": cards,
            "merchant": (cards * 7919 + rng.geometric(0.3, CHUNK_LENGTH)) % MERCHANT_COUNT,
            "channel": rng.choice(["online", "store"], CHUNK_LENGTH),
            "amount": rng.lognormal(3.2, 0.9, CHUNK_LENGTH).round(2),
            "is_valid": ~draw_mask(INVALID_RATE),
        }
    ).with_columns(card=pl.format("card-{}", "card"), merchant=pl.format("merchant-{}", "merchant"))
    original_rows = rows - PARTITION_COUNT * rng.integers(1, MAX_REDELIVERY_OFFSETS, CHUNK_LENGTH)
    is_redelivered = draw_mask(REDELIVERY_RATE) & (original_rows >= 0)
    is_redelivered &= (~is_redelivered & frame["is_valid"].to_numpy())[original_rows]
    frame = frame[np.where(is_redelivered, original_rows, rows)].with_columns(index=indices)

    _select_event_fields(frame).write_ndjson(buffer := io.BytesIO())
    keys = frame.select(pl.when("is_valid").then("card").otherwise(pl.col("id").cast(pl.String))).to_series()
    return frame, keys.to_list(), buffer.getvalue().splitlines()


def _select_event_fields(frame):
    time_text = pl.from_epoch("seconds").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
    return frame.select(
        *KEY_NAMES,
        "channel",
        "amount",
        transaction_id="id",
        time=pl.when("is_valid").then(time_text).otherwise(pl.lit("never")),
    )


def _generate_training_table():
    """Return samples of 20 days of the events, in which most large amounts are frauds, and more on a busy card.

    Both models then alert at a steady rate, which shows when a worker has recovered, and history moves the probability.
    """
    chunks_per_day = DAY * EVENTS_PER_SECOND / CHUNK_LENGTH
    samples = [generate_chunk(int(day * chunks_per_day))[0].head(1000) for day in np.linspace(0, 20, 8)]
    frame = pl.concat(samples).filter("is_valid", pl.col("id") == pl.col("index"))
    earlier_counts = frame.select(pl.int_range(pl.len()).over("card")).to_series().to_numpy()
    fraud_rates = np.where(frame["amount"] > LARGE_AMOUNT, 0.4 + 0.15 * earlier_counts, 0.004)
    return _select_event_fields(frame).with_columns(is_fraud=np.random.default_rng(0).random(len(frame)) < fraud_rates)


def _train_model(table_path, model_directory, options):
    command = [FRAUDLINE, "train", table_path, *options, "--out", model_directory]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return load_model(model_directory)
