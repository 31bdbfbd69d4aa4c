"""The names of the totals that compare a shadow model with the live one.

Each comparison is counted under the thresholds that it used. It is also counted under the two model ids alone, with the
shadow at its default threshold, which is the form that release 0.1.0 reads and writes.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

_PAIR_PREFIX = "shadow"
_THRESHOLDS_PREFIX = "shadow_at"
_NUMBER = r"\d(\.\d{1,30})?(e-\d{1,3})?"
_COUNT_NAME = "(scored|unscored|both|only_live|only_shadow)"
_MODEL_IDS = r"[\w.-]{1,200}:[\w.-]{1,200}"
SHADOW_PREFIX_PATTERN = f"{_PAIR_PREFIX}:|{_THRESHOLDS_PREFIX}:"
SHADOW_TOTAL_PATTERN = (
    f"{_PAIR_PREFIX}:{_MODEL_IDS}:{_COUNT_NAME}|{_THRESHOLDS_PREFIX}:{_MODEL_IDS}:{_NUMBER}:{_NUMBER}:{_COUNT_NAME}"
)


class ShadowComparison(NamedTuple):
    """Identifies a comparison of two models. Its thresholds are both None if they were not recorded."""

    live_id: str
    shadow_id: str
    live_threshold: float | None = None
    shadow_threshold: float | None = None

    def build_totals(self, counts: Mapping[str, int]) -> dict[str, int]:
        """Return `counts` under the names of this comparison's totals."""
        prefix = f"{_PAIR_PREFIX}:{self.live_id}:{self.shadow_id}"
        if self.live_threshold is not None and self.shadow_threshold is not None:
            # `abs` normalizes -0.0 to 0.0.
            thresholds = f"{abs(float(self.live_threshold))}:{abs(float(self.shadow_threshold))}"
            prefix = f"{_THRESHOLDS_PREFIX}:{self.live_id}:{self.shadow_id}:{thresholds}"
        return {f"{prefix}:{name}": count for name, count in counts.items()}


def group_shadow_totals(totals: Mapping[str, int]) -> dict[ShadowComparison, dict[str, int]]:
    """Return the counts in the valid `totals` by comparison. Those without thresholds are only a pair's fallback."""
    comparisons: defaultdict[ShadowComparison, dict[str, int]] = defaultdict(dict)
    for total_name, count in totals.items():
        match total_name.split(":"):
            case [prefix, live_id, shadow_id, *thresholds, name] if prefix in (_PAIR_PREFIX, _THRESHOLDS_PREFIX):
                comparisons[ShadowComparison(live_id, shadow_id, *map(float, thresholds))][name] = count
    superseded = {ShadowComparison(key.live_id, key.shadow_id) for key in comparisons if key.live_threshold is not None}
    return {comparison: counts for comparison, counts in comparisons.items() if comparison not in superseded}
