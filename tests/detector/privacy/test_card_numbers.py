"""Recognition of card numbers."""

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.privacy.card_numbers import find_card_numbers, has_card_numbers, mask_card_numbers
from tests.support.sensitive_values import CARD_FORMATS, add_check_digit, make_card_numbers, make_long_ids


@pytest.mark.parametrize("format_name", CARD_FORMATS)
@pytest.mark.parametrize(("prefix", "length"), [("4", 13), ("36", 14), ("37", 15), ("2221", 16), ("62", 19)])
def test_card_number_is_masked_in_every_format(format_name, prefix, length):
    for card in make_card_numbers(20, prefix, length):
        masked = mask_card_numbers(f"a {CARD_FORMATS[format_name](card)} b")
        assert "[card number]" in masked
        assert card[-4:] not in masked.replace("29121010000", "")
        assert (masked[:2], masked[-2:]) == ("a ", " b")


def test_non_ascii_digits_and_adjacent_card_numbers_are_masked():
    assert mask_card_numbers("\uff14" + "\uff11" * 15) == "[card number]"
    assert mask_card_numbers("12.5,4111111111111111,378282246310005") == "12.5,[card number],[card number]"


@pytest.mark.parametrize(
    "template", ["170928720{:04}", "170928720000{:04}", "2024030110{:04}", "0.411111111111{:04}", "45.1111111111{:04}"]
)
def test_times_and_decimals_are_never_masked(template):
    texts = [template.format(index) for index in range(20)]
    texts += [f"2024-03-31 10:45:59.1234567{index:02}" for index in range(20)]
    assert list(map(mask_card_numbers, texts)) == texts


def test_float_is_a_card_number_if_it_is_valid_or_rounded():
    numbers = np.array(
        [4111111111111111, -4111111111111111, float(add_check_digit("62" * 9)), 4111111111111112, np.nan]
    )
    assert find_card_numbers(numbers).tolist() == [True, True, True, False, False]


def test_card_numbers_are_distinguished_from_ids_that_pass_by_chance():
    ids = make_long_ids(500)
    assert not has_card_numbers(ids)
    assert has_card_numbers([*ids, *make_card_numbers(100)])
    assert has_card_numbers([*(f"shop {index}" for index in range(500)), *make_card_numbers(1)])


def test_input_error_masks_card_numbers():
    assert str(InputError("Row 3 is 4111-1111-1111-1111.")) == "Row 3 is [card number]."
