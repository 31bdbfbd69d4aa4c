"""Recognition of card numbers in text and in floats.

A *candidate* has the length and the first digits of a card number. It is a card number if it also passes the Luhn
check, which one in ten other candidates does by chance.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # `errors` imports this module, and `--help` must not load numpy
    import numpy as np
    from numpy.typing import NDArray

CARD_NUMBER_PLACEHOLDER = "[card number]"
MIN_CARD_NUMBER = 1e12
MAX_CARD_NUMBER = 1e19  # exclusive

_MIN_DIGITS, _MAX_DIGITS = 13, 19
_MAX_EXACT_INTEGER = 2**53
_CHANCE_LUHN_RATE = 0.1
_MIN_Z_SCORE = 6
_DOUBLED_DIGIT_SUMS = str.maketrans("0123456789", "0246813579")
# Unix times in milli-, micro- and nanoseconds, and compact dates such as 20240301100000, do not match.
_match_candidate = re.compile(r"[3-6]\d{12,18}|(?:2[2-7]|[7-9]\d)\d{14,17}|(?:1\d{3}|2131)\d{11}").fullmatch
_DIGIT_SEQUENCE_PATTERN = re.compile(rf"\d(?:[\W_]{{0,3}}\d){{{_MIN_DIGITS - 1},}}+")
_SCIENTIFIC_PATTERN = re.compile(r"(?<!\d)\d[.,]\d{9,24}[eE]\+?0?1[2-8](?!\d)")
_DIGIT_GROUP_PATTERN = re.compile(r"\d+")


class _Candidate(NamedTuple):
    start: int
    stop: int
    is_valid: bool


def contains_card_number(text: str) -> bool:
    """Return whether `text` has a card number anywhere: plain, with separators or in scientific notation."""
    return any(candidate.is_valid for candidate in _find_candidates(text))


def mask_card_numbers(text: str) -> str:
    """Return `text` with `CARD_NUMBER_PLACEHOLDER` instead of each card number."""
    parts, masked_until = [], 0
    for start, stop, is_valid in sorted(_find_candidates(text)):
        if is_valid:
            if start >= masked_until:
                parts += [text[masked_until:start], CARD_NUMBER_PLACEHOLDER]
            masked_until = max(masked_until, stop)
    return "".join([*parts, text[masked_until:]])


def is_card_number(number: float) -> bool:
    """Return whether the magnitude of `number` is a card number, or may be one whose last digits were rounded."""
    magnitude = abs(float(number))
    if not (MIN_CARD_NUMBER <= magnitude < MAX_CARD_NUMBER and magnitude.is_integer()):
        return False
    digits = str(int(magnitude))
    return bool(_match_candidate(digits)) and (magnitude > _MAX_EXACT_INTEGER or _passes_luhn_check(digits))


def find_card_numbers(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return the mask of the `numbers` for which `is_card_number` is true."""
    mask = abs(numbers) >= MIN_CARD_NUMBER
    mask[mask] = list(map(is_card_number, numbers[mask].tolist()))
    return mask


def has_card_numbers(distinct_texts: Iterable[str], min_count: int = 1) -> bool:
    """Return whether at least `min_count` of `distinct_texts` have a card number, and more than chance explains.

    This distinguishes card numbers from ids of the same length, whatever the share of the texts without a candidate.
    """
    candidate_count, valid_count, expected_count = 0, 0, 0.0
    for text in distinct_texts:
        if candidates := list(_find_candidates(text)):
            candidate_count += 1
            valid_count += any(candidate.is_valid for candidate in candidates)
            expected_count += 1 - (1 - _CHANCE_LUHN_RATE) ** len(candidates)
    is_significant = valid_count > expected_count + _MIN_Z_SCORE * math.sqrt(expected_count)
    return valid_count >= min_count and (2 * valid_count >= candidate_count or is_significant)


def _find_candidates(text: str) -> Iterator[_Candidate]:
    for match in _SCIENTIFIC_PATTERN.finditer(text):
        number = Decimal(match[0].replace(",", "."))
        if _match_candidate(str(int(number))):
            yield _Candidate(*match.span(), is_card_number(float(number)))
    for sequence in _DIGIT_SEQUENCE_PATTERN.finditer(text):
        groups = list(_DIGIT_GROUP_PATTERN.finditer(text, *sequence.span()))
        for index, group in enumerate(groups):
            is_fraction = index > 0 and text[groups[index - 1].end() : group.start()] == "."
            if not is_fraction:
                yield from _join_groups(text, groups[index : index + _MAX_DIGITS])


def _join_groups(text: str, groups: list[re.Match[str]]) -> Iterator[_Candidate]:
    """Yield the candidates in `text` that consist of the first one or more of the consecutive digit `groups`."""
    start, digits, separators, has_short_group = groups[0].start(), "", set(), False
    for index, group in enumerate(groups):
        if index:
            separators.add(text[groups[index - 1].end() : group.start()])
            has_short_group |= len(groups[index - 1][0]) < 4
        # Zeros pad a card number in a fixed-width field.
        digits += _convert_to_ascii(group[0]) if index else _convert_to_ascii(group[0]).lstrip("0")
        is_date_or_list = len(separators) > 1 and has_short_group
        if not digits or len(digits) > _MAX_DIGITS or is_date_or_list:
            return
        is_decimal = index == 1 and separators <= {".", ","}
        if not is_decimal and _match_candidate(digits):
            yield _Candidate(start, group.end(), _passes_luhn_check(digits))


def _convert_to_ascii(digits: str) -> str:
    return digits if digits.isascii() else "".join(str(unicodedata.decimal(digit)) for digit in digits)


def _passes_luhn_check(digits: str) -> bool:
    return sum(map(int, digits[::-2] + digits[-2::-2].translate(_DOUBLED_DIGIT_SUMS))) % 10 == 0
