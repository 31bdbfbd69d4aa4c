"""Card numbers and personal data that are planted in a table reach no output."""

import random

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.inference.fields import describe_columns
from fraudline.offline.io.options import TableOptions
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.trainer import train_model
from tests.privacy.outputs import collect_outputs
from tests.support.sensitive_values import CARD_FORMATS, PERSONAL_DATA, find_leaks, make_card_numbers
from tests.support.tables import add_column, get_error_message, make_export, replace_cell, save_table

TABLE = make_export(120)
CARDS = [*make_card_numbers(8), *make_card_numbers(2, "37", 15), *make_card_numbers(2, "62", 19)]
PERSON_COUNT = 12
SECRETS = [*CARDS, *(make_value(index) for make_value in PERSONAL_DATA.values() for index in range(PERSON_COUNT))]
OTHER_CELLS = [["wallet"], ["wallet", "cash", ""], ["0", "7", "250"], ["1.5", "2.25"], [""]]


def make_planted_table(seed, is_kept):
    """Return `TABLE` with columns of card numbers and personal data, and options that keep them if `is_kept`."""
    rng = random.Random(seed)
    card_names = [f"{rng.choice(['x', 'shop', 'paid_on', 'card'])}_{index}" for index in range(len(CARD_FORMATS))]
    pools = {
        name: list(map(format_card, CARDS[: rng.choice([1, 8, len(CARDS)])]))
        for name, format_card in zip(card_names, CARD_FORMATS.values(), strict=True)
    }
    pools |= {name: list(map(make_value, range(PERSON_COUNT))) for name, make_value in PERSONAL_DATA.items()}
    table = TABLE
    for name, pool in pools.items():
        share, other_cells = rng.choice([0.03, 0.1, 0.6, 0.95, 1]), rng.choice(OTHER_CELLS)
        # Frauds have more planted values, so that a model would give them as reasons.
        cells = [rng.choice(pool if rng.random() < share * (1 + int(row[-1])) else other_cells) for row in TABLE[1:]]
        table = add_column(table, name, lambda index, _, cells=cells: cells[index])
    for name in rng.sample(["transaction_id", "amount", "items"], rng.randrange(4)):
        table = replace_cell(table, 4, name, CARDS[0])
    return table, TableOptions(keep=tuple(pools) if is_kept else ())


def save_as_typed_parquet(directory, table):
    """Save `table` with an integer or float type for each column that can have one."""
    path = directory / "export.parquet"
    pl.read_csv(save_table(directory, table), infer_schema_length=None).write_parquet(path)
    return path


@settings(max_examples=10, phases=[Phase.generate])
@given(st.integers(), st.booleans(), st.sampled_from([save_table, save_as_typed_parquet]))
def test_planted_values_reach_no_schema_or_message(tmp_path_factory, seed, is_kept, save):
    (table, options), directory = make_planted_table(seed, is_kept), tmp_path_factory.mktemp("planted")
    result = load_for_training(save(directory, table), options)
    schema = result.dataset.schema
    texts = [str(schema), describe_columns(result.column_usages), *result.notes]
    for name in ("timestamp", "risk", "online", "is_fraud"):
        cell = table[4][-len(PERSONAL_DATA) - len(name) % len(CARD_FORMATS) - 1]
        invalid_table = replace_cell(table, 4, name, f"{cell} or {PERSONAL_DATA['Email'](0)}, {CARDS[1]}")
        texts.append(get_error_message(load_for_model, save_table(directory, invalid_table), schema))
    assert find_leaks(SECRETS, "\n".join(texts)) == []


@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers())
@pytest.mark.parametrize("is_kept", [False, True])
def test_planted_values_reach_no_model_file_or_output(tmp_path_factory, is_kept, seed):
    (table, options), directory = make_planted_table(seed, is_kept), tmp_path_factory.mktemp("planted")
    path = save_table(directory, table)
    save_model(train_model(load_for_training(path, options).dataset, TrainingOptions(force=True)), directory / "model")
    model = load_model(directory / "model")
    assert model.sensitive_fields == {}
    assert model.manifest.format == 2
    outputs = collect_outputs(model, table, path)
    outputs |= {file.name: file.read_text("latin-1") for file in (directory / "model").iterdir()}
    assert {name: leaks for name, text in outputs.items() if (leaks := find_leaks(SECRETS, text))} == {}
