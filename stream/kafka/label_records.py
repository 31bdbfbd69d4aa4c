"""The records of the labels topic; docs/schemas/label.json has the same schema."""

import msgspec
from msgspec import Struct

from ...detector.history_spec import KeyHashes
from ..settings import Settings
from .producer import ANY_PARTITION, Headers, Record


class Label(Struct, gc=False, omit_defaults=True):
    """A label, as Fraudline writes it."""

    id: str
    fraud: bool
    reported_at: float | None = None  # in seconds, on the transactions' clock; by default the record's timestamp
    hashes: KeyHashes | None = None


class LabelSummary(Struct, gc=False):
    """The fields that every label has."""

    id: str | int
    fraud: bool


decode_label = msgspec.json.Decoder(LabelSummary, strict=False).decode


def build_label_record(settings: Settings, label: Label, headers: Headers | None = None) -> Record:
    """Build the record of `label`. A replay passes its marker as `headers`."""
    return settings.get_topic_name("labels"), msgspec.json.encode(label), label.id, ANY_PARTITION, headers
