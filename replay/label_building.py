"""Builds the records of a label file, with what the namespace's history needs of each fraud."""

import math
import time
from dataclasses import dataclass, replace

from ..detector.errors import format_option
from ..detector.history.keys import MISSING_KEY, build_key_hashes
from ..offline.datasets.label_details import LabelContext, read_detailed_labels
from ..offline.datasets.labels import open_label_table, parse_label_table
from ..offline.formatting import format_count
from ..offline.io.options import TableOptions
from ..offline.io.table import TableSource
from ..stream.kafka.clients import KafkaCluster
from ..stream.kafka.label_records import Label
from ..stream.state.mode import create_hasher, read_mode


@dataclass(frozen=True)
class BuiltLabels:
    """Labels that are ready to send, with the messages for the user."""

    labels: list[Label]
    notes: list[str]


def build_labels(
    cluster: KafkaCluster,
    path: TableSource,
    options: TableOptions,
    transactions: TableSource | None = None,
    *,
    is_all_fraud: bool = False,
) -> BuiltLabels:
    """Read the label file at `path` for the namespace of `cluster`; see `read_detailed_labels`.

    Raise `InputError` if a file is invalid, or if a card must be hashed and the hash key is not the namespace's.
    """
    if (mode := read_mode(cluster)) is None:
        frame = parse_label_table(
            open_label_table(path, replace(options, payload_path=None)), is_all_fraud=is_all_fraud
        )
        notes = [f"The namespace keeps no history, so {format_option('transactions')} is not needed."]
        return BuiltLabels(
            [Label(*row) for row in frame.select("id", "fraud").iter_rows()], notes if transactions else []
        )
    context = LabelContext(mode.schema, mode.key_names, mode.label_delay, mode.label_time)
    details = read_detailed_labels(
        path, options, context, transactions, is_all_fraud=is_all_fraud, current_time=time.time()
    )
    labels = [
        Label(transaction_id, is_fraud, None if math.isnan(reported_at) else reported_at)
        for transaction_id, is_fraud, reported_at in zip(
            details.ids, details.is_fraud, details.reported_at.tolist(), strict=True
        )
    ]
    cardless_count = int(details.is_fraud.sum())
    if details.has_keys:
        hasher = create_hasher(cluster.settings, mode)
        keys = details.hash_keys(hasher)
        for row in keys.any(axis=1).nonzero()[0]:
            labels[row].hashes = build_key_hashes(hasher.fingerprint, mode.key_names, keys[row].tolist())
        cardless_count -= int((keys[:, 0] != MISSING_KEY).sum())
    notes = list(details.notes)
    if cardless_count:
        notes.append(
            f"No card is known for {format_count(cardless_count, 'fraud')}, so the features of those cards miss them. "
            f"Add the column {mode.key_names[0]} to the file, or find it by id with {format_option('transactions')}."
        )
    return BuiltLabels(labels, notes)
