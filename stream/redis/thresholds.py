"""The live threshold in Redis: its state, its overrides and its history. threshold.lua implements the rules."""

import re
import time
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ...detector.decisions.threshold import format_decimal
from ...detector.errors import format_option
from ...detector.schema import DAY
from ..decoding import try_decode_json
from .client import RedisClient

MANUAL_SOURCE = "person"  # the stored value of `ThresholdState.source` while an override is in effect
MAX_CLOCK_SKEW_SECONDS = DAY
_MAX_TIMESTAMP_MS = 10**14  # about the year 5000
_DECIMAL_PATTERN = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)


class ThresholdOverride(Struct, frozen=True, omit_defaults=True, rename={"value": "chosen"}):
    """The latest manual change of the threshold. Workers keep a copy, to restore it if Redis loses it."""

    changed_at: int  # Unix milliseconds, by the Redis clock
    value: str | None = None  # None selects the model's default threshold

    def is_valid(self) -> bool:
        """Return whether `value` is a number from 0 to 1, or None, and `changed_at` is not in the future."""
        value = self.value
        is_value_valid = value is None or bool(_DECIMAL_PATTERN.fullmatch(value) and 0 <= float(value) <= 1)
        return is_value_valid and 0 <= self.changed_at <= (time.time() + MAX_CLOCK_SKEW_SECONDS) * 1000


class ThresholdState(
    Struct, frozen=True, rename={"invalid_value": "unusable", "model_id": "model", "default_value": "model_value"}
):
    """The metadata that threshold.lua stores beside the threshold key."""

    source: Literal["model", "person"]
    changed_at: int  # Unix milliseconds, by the Redis clock
    value: str | None = None  # the last valid value; None until a worker or an override sets one
    invalid_value: str | None = None  # the key's value, if that is not a number from 0 to 1
    model_id: str | None = None  # the id of the model that started last
    default_value: str | None = None  # the default threshold of that model
    eviction_policy: str | None = None  # Redis's maxmemory-policy, if it could evict the override in effect

    @property
    def override(self) -> ThresholdOverride:
        """The latest manual change, whose `value` is None unless an override is in effect."""
        return ThresholdOverride(self.changed_at, self.value if self.source == MANUAL_SOURCE else None)

    def get_effective_threshold(self, default_threshold: float) -> float:
        """Return the override if one is in effect, and otherwise the model's `default_threshold`."""
        override_value = self.override.value
        return default_threshold if override_value is None else float(override_value)


class ThresholdChange(Struct, frozen=True, rename={"changed_at_ms": "at", "origin": "how"}):
    """An entry of the threshold history."""

    changed_at_ms: Annotated[int, Meta(ge=0, le=_MAX_TIMESTAMP_MS)]
    origin: str  # the command, client or event that made the change
    before: str | None = None
    after: str | None = None


class ThresholdStore:
    """Reads and changes the threshold in `redis`. Every method also records any direct write to the threshold key."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._script_keys = [redis.keys.threshold, redis.keys.threshold_state, redis.keys.threshold_history]

    def get_state(self) -> ThresholdState:
        """Return the current state."""
        return self._run_script()

    def set_override(self, value: float | None, reason: str) -> ThresholdState:
        """Override the threshold with `value`, or clear the override if it is None. `reason` goes in the history."""
        return self._run_script(reason=reason, override=None if value is None else format_decimal(value))

    def sync_state(
        self, model_id: str, default_threshold: float, saved_override: ThresholdOverride | None, *, is_starting: bool
    ) -> ThresholdState:
        """Return the state for a worker, after setting a missing key and restoring `saved_override` if Redis lost it.

        With `is_starting`, or if no model is recorded, `model_id` becomes the model whose `default_threshold` the key
        shows while there is no override.
        """
        return self._run_script(
            model_id=model_id,
            default_threshold=format_decimal(default_threshold),
            saved_override=saved_override,
            is_starting=is_starting,
        )

    def fetch_eviction_policy(self) -> str | None:
        """Return Redis's maxmemory-policy, "unknown" if INFO does not give it, or None if Redis never evicts."""
        policy: str | None = self._redis.run_script("eviction_policy", [], {})
        return policy

    def get_history(self) -> list[ThresholdChange]:
        """Return the recorded changes, oldest first, without any invalid entries."""
        self._run_script()
        key = self._redis.keys.threshold_history
        encoded_changes = self._redis.run_on_key(key, lambda client: client.lrange(key, 0, -1))
        changes = [change for encoded in encoded_changes if (change := try_decode_json(encoded, ThresholdChange))]
        if len(changes) < len(encoded_changes):
            self._redis.warn_once(f"Skipped invalid entries of the Redis key {key!r}. Check what else writes to it.")
        return changes

    def _run_script(self, **arguments: object) -> ThresholdState:
        # Lua decodes a JSON null to a truthy value, so None is omitted.
        request = {name: value for name, value in arguments.items() if value is not None}
        encoded_state, is_restored, *invalid_keys = self._redis.run_script("threshold", self._script_keys, request)
        for key in invalid_keys:
            self._redis.report_invalid_key(key)
        if is_restored:
            self._redis.warn_once(
                f"The Redis key {self._redis.keys.threshold!r} was missing, and Redis may have evicted it, so the "
                "manual θ was restored. To clear it, run `fraudline threshold` with "
                f"{format_option('reset')}."
            )
        return msgspec.json.decode(encoded_state, type=ThresholdState)
