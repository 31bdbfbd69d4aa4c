"""The cards, entities and report times of a label file."""

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.history.keys import KeyHasher
from fraudline.detector.schema import DAY, Field, Schema
from fraudline.offline.datasets.label_details import LabelContext, read_detailed_labels
from fraudline.offline.io.options import TableOptions

HASHER = KeyHasher("test key")
CONTEXT = LabelContext(Schema((Field("time", "time"),), "ref"), ("pan", "shop"), label_delay=DAY)
TRANSACTIONS = "ref,time,pan,shop\n007,100,4000000000000000002,a\n7,200,0042,b\n8,900000,43,\n9,invalid,44,c\n"


@pytest.fixture
def read_labels(tmp_path):
    def read_text(text, transactions=None, *, is_all_fraud=False, **options):
        (tmp_path / "labels.csv").write_text(text)
        (tmp_path / "transactions").mkdir(exist_ok=True)
        (tmp_path / "transactions" / "part.csv").write_text(transactions or "")
        source = tmp_path / "transactions" if transactions else None
        return read_detailed_labels(
            tmp_path / "labels.csv",
            TableOptions(**options),
            CONTEXT,
            source,
            is_all_fraud=is_all_fraud,
            current_time=900_001,
        )

    return read_text


def hash_rows(*rows):
    return [HASHER.hash_values(row).tolist() for row in rows]


def test_ids_are_completed_from_transactions(read_labels):
    labels = read_labels("ref\n7\n007\nabsent\n8\n9\n", TRANSACTIONS, is_all_fraud=True)

    assert labels.hash_keys(HASHER).tolist() == hash_rows(
        ["42", "b"], ["4000000000000000002", "a"], [None, None], ["43", None], ["44", "c"]
    )
    np.testing.assert_equal(labels.reported_at, [200 + DAY, 100 + DAY, np.nan, np.nan, np.nan])
    assert labels.notes == ["The transactions lack the id of 1 label, such as 'absent'."]


def test_own_columns_take_precedence_and_only_frauds_have_keys(read_labels):
    text = "id,fraud,card,reported_at\n7,0,1,300\n7,1,50,400\n007,1,,0\n8,0,43,900005\n"
    labels = read_labels(text, TRANSACTIONS)

    assert labels.hash_keys(HASHER).tolist() == hash_rows(["50", "b"], ["4000000000000000002", "a"], [None, None])
    assert labels.reported_at[[0, 2]].tolist() == [400, 900_005]
    assert labels.reported_at[1] > 100


def test_file_of_ids_has_no_keys_or_times(read_labels):
    labels = read_labels("id,fraud\n7,1\n")

    assert not labels.has_keys
    assert np.isnan(labels.reported_at).all()


def test_label_time_that_is_only_a_date_is_the_end_of_that_day(read_labels):
    assert read_labels("id,fraud,opened\n7,1,2024-03-01\n", label_time="opened").reported_at.tolist() == [1_709_337_599]


@pytest.mark.parametrize(
    ("text", "transactions", "message"),
    [
        ("id,fraud\n7,1\n8,0\n", None, "not every row is a fraud"),
        ("id,reported_at\n7,2024-03-01\n8,soon\n", None, "'soon'"),
        ("id\n7\n", "ref,time\n7,1\n", "no column 'pan'"),
        ("id\n7\n", "time,pan\n7,1\n", "no column 'ref'"),
    ],
)
def test_invalid_input_is_rejected(read_labels, text, transactions, message):
    with pytest.raises(InputError, match=message):
        read_labels(text, transactions, is_all_fraud=True)


@pytest.mark.parametrize(
    "text", ["id\n7\n007\nx\n", '\ufeff"Transaction ID"\r\n"7"\r\n"007"\r\n\r\n"x"\r\n', "ref\n7\n007\nx"]
)
def test_single_column_of_ids_is_read_whole(read_labels, text):
    assert read_labels(text, is_all_fraud=True).ids.to_list() == ["7", "007", "x"]
