"""The stored and published types of history features. Their attribute names are JSON keys."""

from msgspec import Struct

# A window is *cold* until history covers this fraction of it. The rest allows for the time from an export to a start.
COLD_FRACTION = 0.95


class Window(Struct, frozen=True):
    """A sliding window. `name`, such as `7d`, is the suffix of its features' names."""

    name: str
    seconds: float


class HistorySpec(Struct, frozen=True, omit_defaults=True):
    """The columns and windows from which `history.features` computes a model's history fields."""

    card: str
    entities: tuple[str, ...]
    windows: tuple[Window, ...]  # shortest first
    label_delay: float | None = None  # the seconds from a fraud until its report, where no label time is known
    label_time: str | None = None  # the column that has the time of each report

    @property
    def key_names(self) -> list[str]:
        """The card column, then the entity columns."""
        return [self.card, *self.entities]

    @property
    def longest_seconds(self) -> float:
        """The length of the longest window."""
        return self.windows[-1].seconds

    @property
    def uses_labels(self) -> bool:
        """Whether confirmed frauds are features."""
        return self.label_delay is not None or self.label_time is not None


class KeyHashes(Struct, frozen=True):
    """The card and the entities of a transaction, as alerts and labels have them."""

    hash_key: str  # the fingerprint of the secret
    values: dict[str, str]  # by column name, 16 hexadecimal digits
