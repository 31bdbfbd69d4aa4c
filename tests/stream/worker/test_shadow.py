import json

import numpy as np
import pytest

from fraudline.detector.model.model import Model
from fraudline.detector.model.storage import load_model
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.stream.metrics.shadow_totals import group_shadow_totals
from fraudline.stream.metrics.totals import Totals
from fraudline.stream.worker.shadow import ShadowScorer, load_shadow


def test_shadow_is_compared_with_the_live_model_and_publishes_nothing(
    live, synthetic_csv, synthetic_events, synthetic_model, other_model
):
    live.start_worker(synthetic_model, "--shadow", other_model)
    live.send_records(synthetic_events)
    (comparison,) = live.wait_until_processed(len(synthetic_events)).shadows

    live_ids, shadow_ids = (
        set(live.score_alerts_offline(synthetic_csv, "--model", model_directory, "--day", 2))
        for model_directory in (synthetic_model, other_model)
    )
    assert live_ids != shadow_ids
    assert (comparison.scored, comparison.both) == (len(synthetic_events), len(live_ids & shadow_ids))
    assert (comparison.only_live, comparison.only_shadow) == (len(live_ids - shadow_ids), len(shadow_ids - live_ids))
    assert {alert["id"] for alert in live.read_json("alerts")} == live_ids
    output = live.run_command("status").stdout
    assert f"only the shadow on {comparison.only_shadow:,}" in output
    assert f"Shadow {comparison.shadow} at θ {load_model(other_model).threshold:g}, " in output


@pytest.mark.parametrize("override", [None, 0, 1e-05, 0.9])
def test_shadow_uses_the_threshold_that_would_apply_after_rollout(
    synthetic_model, other_model, synthetic_events, override
):
    models = live_model, shadow_model = load_model(synthetic_model), load_model(other_model)
    thresholds = [model.threshold if override is None else override for model in models]
    records = [json.dumps(event).encode() for event in synthetic_events]
    is_live_alert, is_shadow_alert = (
        model.score(JsonDeserializer(model.schema).deserialize(records).values).probability > threshold
        for model, threshold in zip(models, thresholds, strict=True)
    )
    shadow = ShadowScorer(live_model, shadow_model)
    events = JsonDeserializer(live_model.schema, shadow.context_names).deserialize(records)
    totals = shadow.compare_alerts(events, is_live_alert, override=override)

    assert Totals(totals).is_valid()
    ((comparison, counts),) = group_shadow_totals(totals).items()
    assert comparison == (live_model.id, shadow_model.id, *thresholds)
    assert counts["both"] + counts["only_shadow"] == is_shadow_alert.sum()
    assert counts["both"] + counts["only_live"] == is_live_alert.sum()


def test_shadow_that_raises_is_disabled_with_one_message(synthetic_model, synthetic_events, caplog):
    class FailingModel(Model):
        def score(self, values):
            raise MemoryError

    model = load_model(synthetic_model)
    shadow = ShadowScorer(model, FailingModel(model.manifest, model.files))
    events = JsonDeserializer(model.schema).deserialize([json.dumps(event).encode() for event in synthetic_events[:5]])
    for _ in range(3):
        assert list(group_shadow_totals(shadow.compare_alerts(events, np.zeros(5, bool))).values()) == [{"unscored": 5}]
    assert len(caplog.records) == 1


def test_shadow_that_cannot_be_loaded_is_omitted(synthetic_model, tmp_path, caplog):
    assert load_shadow(load_model(synthetic_model), tmp_path) is None
    assert f"Running without the shadow model. {tmp_path}" in caplog.text
