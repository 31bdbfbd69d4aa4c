"""Card numbers as the card column of history features, in synthetic traffic."""

import msgspec
import polars as pl
import pytest

from fraudline.detector.model.description import describe_model
from fraudline.detector.model.storage import load_model
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.inference.fields import describe_columns
from fraudline.offline.io.options import TableOptions
from fraudline.replay.api import backtest, score
from tests.support.sensitive_values import find_leaks, make_card_numbers


@pytest.mark.parametrize("dtype", [pl.String, pl.Int64])
def test_card_numbers_reach_no_model_or_output(cards_csv, cards_model, tmp_path, dtype):
    rows = pl.read_csv(cards_csv)
    cards = rows["card"].unique().sort()
    card_numbers = make_card_numbers(len(cards))
    rows = rows.with_columns(pl.col("card").replace_strict(cards, card_numbers).cast(dtype))
    rows.write_parquet(path := tmp_path / "rows.parquet")

    # Training sees only the dataset, so one that is independent of the card values gives a model without them.
    options = TableOptions(day="1-40", card="card", entity=("merchant",), windows="1h,1d,7d", label_delay=2 * 86_400)
    loaded, original = (load_for_training(source, options) for source in (path, cards_csv))
    assert loaded.dataset.values.tobytes() == original.dataset.values.tobytes()

    model = load_model(cards_model)
    result = backtest(model, path, day="50-52", threshold=0.01, exclude_known_cards=True)
    result.save_report(report_path := tmp_path / "report.html")
    outputs = [
        f"{loaded.notes} {loaded.dataset.schema} {describe_columns(loaded.column_usages)}",
        score(model, path, day=50, features=True).write_csv(),
        f"{result!r} {result.to_dict()} {result.alerts().write_csv()}",
        report_path.read_text(),
        msgspec.json.encode(describe_model(model)).decode(),
    ]
    assert not find_leaks(card_numbers, "\n".join(outputs))
