"""A model of format 1 that stores card numbers and personal data still scores, but nothing repeats them."""

import json

import msgspec
import numpy as np
import pytest

from fraudline.detector.model.storage import load_model, save_model
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.inference import fields
from fraudline.offline.io.options import TableOptions
from fraudline.offline.training import trainer
from fraudline.offline.training.options import TrainingOptions
from tests.contracts.inputs import STORED_MODEL
from tests.privacy.outputs import collect_outputs, publish_alerts
from tests.support.sensitive_values import find_leaks, make_card_numbers
from tests.support.tables import add_column, make_export, save_table

CARDS = make_card_numbers(6)
NAMES = [f"Person {letter * 5}" for letter in "abcdef"]
CELLS = {"paid_with": ["wallet", *CARDS[1:]], "account": CARDS, "customer_name": NAMES, "cvv": range(311, 317)}
SECRETS = [*CARDS, *NAMES]


@pytest.fixture(scope="module")
def table():
    table, rng = make_export(120), np.random.default_rng(0)
    for name, cells in CELLS.items():
        table = add_column(table, name, lambda _, is_fraud, cells=cells: cells[rng.integers(4) + 2 * is_fraud])
    return table


@pytest.fixture(scope="module")
def model_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("unprotected")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "classify_numbers", lambda *_: None)
        patch.setattr(fields, "protect_categories", lambda field, _: field)
        patch.setattr(trainer, "_erase_card_numbers", lambda dataset: dataset)
        patch.setattr(trainer, "MODEL_FORMAT", 1)
        dataset = load_for_training(save_table(directory, table), TableOptions(keep=tuple(CELLS))).dataset
        save_model(trainer.train_model(dataset, TrainingOptions(force=True)), directory / "model")
    assert find_leaks(SECRETS, (directory / "model" / "manifest.json").read_text()) == SECRETS
    return directory / "model"


def test_stored_values_are_still_matched_and_reach_no_output(model_directory, table, tmp_path):
    model, path = load_model(model_directory), save_table(tmp_path, table)
    assert model.manifest.format == 1
    assert (load_for_model(path, model.schema).dataset.values[:, -len(CELLS) :] >= 0).all()
    outputs = collect_outputs(model, table, path)
    assert {name: leaks for name, text in outputs.items() if (leaks := find_leaks(SECRETS, text))} == {}
    reasons = [reason for _, alert in publish_alerts(model, table) for reason in json.loads(alert)["reasons"]]
    shown = {(reason["field"], reason["value"], reason["typical"]) for reason in reasons if reason["field"] in CELLS}
    assert shown == {(name, "(redacted)", "(redacted)") for name in CELLS}


def test_inspect_names_the_sensitive_fields_and_says_to_retrain(cli, model_directory):
    output = cli("inspect", model_directory).stdout
    assert "120 rows of export.csv" in output
    assert "card numbers in account, personal names in customer_name, security codes in cvv" in output
    assert "retrain it" in output
    assert find_leaks(SECRETS, output) == []


def test_inspect_has_no_warning_for_a_model_without_sensitive_values(cli):
    description, model = json.loads(cli("inspect", STORED_MODEL, "--json").stdout), load_model(STORED_MODEL)
    assert (description["id"], description["format"], description["warnings"]) == (model.id, 1, [])
    assert [field["name"] for field in description["fields"]] == model.schema.names
    assert description["training"] == json.loads(msgspec.json.encode(model.manifest.training))


def test_worker_replaces_unredacted_metadata_and_dead_letters_need_raw(live, model_directory):
    model_key = f"{live.settings.namespace}:model:{load_model(model_directory).id}"
    manifest = json.loads((model_directory / "manifest.json").read_text())
    live.redis.set(model_key, json.dumps(manifest | manifest["validation"]))
    live.start_worker(model_directory)
    record = json.dumps({"note": "x" * 150, "customer_name": NAMES[0], "ref": CARDS[0]})
    short_record = json.dumps({"cvv": 311, "ref": CARDS[1]})
    live.send_records([record.encode(), short_record.encode(), short_record.encode("utf-16-le")])
    live.wait_until_processed(3)

    assert find_leaks(SECRETS, str(live.redis.get(model_key))) == []
    output = live.run_command("dead-letters").stdout
    assert output.count('{"cvv": "(redacted)", "ref": "[card number]"}') == 2
    assert find_leaks([NAMES[0], CARDS[0][:4]], output.replace(live.settings.namespace, "")) == []
    assert short_record in live.run_command("dead-letters", "--raw").stdout
