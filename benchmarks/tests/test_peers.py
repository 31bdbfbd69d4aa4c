"""The peers' scorer must agree with Fraudline for the comparison to be fair."""

from functools import partial
from pathlib import Path

import polars as pl
import pytest

from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.verification import verify_flagged_ids
from benchmarks.peers.scoring import Scorer, load_onnx_forest
from fraudline.replay.api import load_model, score


def test_peer_scorer_matches_fraudline_using_only_the_model_files(synthetic_model: Path, synthetic_csv: Path) -> None:
    expected = score(load_model(synthetic_model), synthetic_csv)
    scorer = Scorer(synthetic_model, partial(load_onnx_forest, synthetic_model, "one thread"))

    probabilities, anomaly_scores = scorer.score_rows(pl.read_csv(synthetic_csv, columns=scorer.field_names).to_numpy())

    assert anomaly_scores == pytest.approx(expected["anomaly_score"].to_numpy(), abs=2e-6)
    ids, margins = expected["id"], expected["probability"].to_numpy() - scorer.threshold
    alert_ids = set(ids.filter(probabilities > scorer.threshold))
    verify_flagged_ids("alerts", ids, margins, alert_ids)
    with pytest.raises(BenchmarkError, match="1 are missing and 0 are extra"):
        verify_flagged_ids("alerts", ids, margins, alert_ids - {ids[int(margins.argmax())]})
