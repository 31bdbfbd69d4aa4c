"""The checkpoint of the totals, from which an emptied Redis recovers even entries that the ledger no longer has."""

import re
from typing import NamedTuple, Self

from msgspec import Struct

TOTALS_CHECKPOINT_KEY = "totals"


class LedgerPosition(NamedTuple):
    """The next ledger offsets to aggregate. The totals are ahead while the windows are being rebuilt."""

    windows_offset: int
    totals_offset: int

    @classmethod
    def try_parse(cls, text: str) -> Self | None:
        """Parse `text`, or return None if it is not in the format that `str` returns."""
        if not re.fullmatch(r"[0-9]{1,18}(/[0-9]{1,18})?", text):
            return None
        offsets = [int(offset) for offset in text.split("/")]
        return cls(offsets[0], max(offsets))

    def __str__(self) -> str:
        if self.totals_offset > self.windows_offset:
            return f"{self.windows_offset}/{self.totals_offset}"
        return str(self.windows_offset)


class TotalsCheckpoint(Struct, rename={"ledger_id": "ledger"}):
    """A snapshot of the Redis hashes of the totals (`counts`) and of the consumer group's `offsets`."""

    ledger_id: str  # the id of the ledger topic
    position: int  # the snapshot includes the entries before this offset
    counts: dict[str, str]
    offsets: dict[str, str]
