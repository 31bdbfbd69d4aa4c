"""Synthetic payments, models trained on them, and an in-process `backtest` command."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from fraudline.cli.main import build_app, format_flag
from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.io.options import TableOptions
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model

DAY_COUNT, ROWS_PER_DAY = 5, 1200
START_TIMESTAMP = 1_709_251_200  # 2024-03-01 00:00 UTC


@pytest.fixture(scope="session")
def payments():
    """Five synthetic days from 1 March 2024. The classes overlap, and `risk` shifts on day 5."""
    rng, row_count = np.random.default_rng(7), DAY_COUNT * ROWS_PER_DAY
    is_fraud = rng.random(row_count) < 0.05
    timestamps = np.arange(row_count) * (86_400 // ROWS_PER_DAY) + START_TIMESTAMP
    day_numbers = np.arange(row_count) // ROWS_PER_DAY + 1
    return pl.DataFrame(
        {
            "id": [f"p{index}" for index in range(row_count)],
            "time": pl.from_epoch(pl.Series(timestamps)).dt.to_string("%Y-%m-%d %H:%M:%S"),
            "amount": rng.lognormal(3 + is_fraud, 1).round(2),
            "speed": rng.normal(2.5 * is_fraud),
            "distance": rng.normal(-2 * is_fraud),
            "risk": rng.normal(3 * (day_numbers == 5)),
            "channel": rng.choice(["web", "shop", "phone"], row_count),
            "is_fraud": is_fraud.astype(int),
            "day": day_numbers,
        }
    )


@pytest.fixture(scope="session")
def payments_csv(payments, tmp_path_factory):
    path = tmp_path_factory.mktemp("payments") / "payments.csv"
    payments.drop("day").write_csv(path)
    return path


@pytest.fixture(scope="session")
def model_directory(payments_csv):
    """The directory of a model trained on day 2."""
    directory = payments_csv.with_name("model")
    dataset = load_for_training(payments_csv, TableOptions(day="2")).dataset
    save_model(train_model(dataset, TrainingOptions()), directory)
    return directory


@pytest.fixture(scope="session")
def model(model_directory):
    return load_model(model_directory)


@pytest.fixture(scope="session")
def weaker_model(payments_csv):
    """A model trained on day 1 without the most predictive field."""
    dataset = load_for_training(payments_csv, TableOptions(day="1", ignore=("speed",))).dataset
    return train_model(dataset, TrainingOptions())


@pytest.fixture
def backtest_command(payments_csv, model_directory):
    """A function that runs `fraudline backtest` in this process, with options formatted as flags, as in `main`."""

    def run_command(*flags, input_path=payments_csv):
        arguments = ["backtest", input_path, "--model", model_directory, *flags]
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr("fraudline.detector.errors._option_formatter", format_flag)
            return CliRunner().invoke(build_app(("backtest",)), list(map(str, arguments)), catch_exceptions=False)

    return run_command
