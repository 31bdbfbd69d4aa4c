"""A shadow model, scored beside the live one. It publishes nothing, and its failure never stops the worker."""

import logging
from pathlib import Path

import numpy as np

from ...detector.arrays import Floats, Mask
from ...detector.model.model import Model
from ...detector.model.storage import load_model
from ...detector.pipeline import ScoringPipeline
from ...detector.serialization.base import EventBatch
from ...detector.serialization.schema_adapter import SchemaAdapter
from ..metrics.shadow_totals import ShadowComparison

log = logging.getLogger(__name__)


class ShadowScorer:
    """Scores the batches of `live_model` with `shadow_model`. The deserializer must capture `context_names`."""

    def __init__(self, live_model: Model, shadow_model: Model) -> None:
        self.model = shadow_model
        self._pipeline = ScoringPipeline(shadow_model)
        self._adapter = SchemaAdapter(live_model.schema, shadow_model.schema.input_schema)
        self._live_model = live_model
        self._has_failed = False
        self.context_names = self._adapter.context_names

    def compare_alerts(
        self,
        events: EventBatch,
        is_live_alert: Mask,
        rows: Mask | slice = slice(None),
        override: float | None = None,
        history_features: Floats | None = None,
    ) -> dict[str, int]:
        """Return totals that compare `is_live_alert` in `rows` with the alerts that the shadow would raise if live.

        A threshold `override` outlasts a rollout, so it applies to both models. Without one, each has its default.
        `history_features` has the shadow's history fields, by record.
        """
        live_threshold, shadow_threshold = (
            model.threshold if override is None else override for model in (self._live_model, self.model)
        )
        is_selected = np.zeros(len(is_live_alert), np.bool_)
        is_selected[rows] = True
        counts = default_counts = {"unscored": int(is_selected.sum())}
        if not self._has_failed:
            try:
                counts, default_counts = self._count_alerts(
                    events, is_live_alert, is_selected, shadow_threshold, history_features
                )
            except Exception:
                self._has_failed = True
                log.exception("The shadow model %s failed and is disabled. The live model continues.", self.model.id)
        model_ids = self._live_model.id, self.model.id
        totals = ShadowComparison(*model_ids, live_threshold, shadow_threshold).build_totals(counts)
        return totals | ShadowComparison(*model_ids).build_totals(default_counts)

    def _count_alerts(
        self,
        events: EventBatch,
        is_live_alert: Mask,
        is_selected: Mask,
        threshold: float,
        history_features: Floats | None,
    ) -> list[dict[str, int]]:
        """Return the counts with the shadow at `threshold`, and at its default threshold."""
        values, is_valid = self._adapter.convert_batch(events)
        if history_features is not None:
            values = np.hstack([values, history_features[np.array(events.record_indices, np.int64)[is_valid]]])
        values, is_live_alert = values[is_selected[is_valid]], is_live_alert[is_valid & is_selected]
        scored = self._pipeline.score_rows(values, threshold)
        return [
            {
                "scored": len(values),
                "unscored": int(is_selected.sum()) - len(values),
                "both": int(np.count_nonzero(is_shadow_alert & is_live_alert)),
                "only_live": int(np.count_nonzero(is_live_alert & ~is_shadow_alert)),
                "only_shadow": int(np.count_nonzero(is_shadow_alert & ~is_live_alert)),
            }
            for is_shadow_alert in (scored.decisions.is_alert, scored.scores.probability > self.model.threshold)
        ]


def load_shadow(live_model: Model, model_directory: Path) -> ShadowScorer | None:
    """Load the shadow model in `model_directory`. On any error, log it and return None."""
    try:
        return ShadowScorer(live_model, load_model(model_directory, scoring_only=True))
    except Exception as error:
        log.error("Running without the shadow model. %s", error)
        return None
