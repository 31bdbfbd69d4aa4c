"""Classification of a column as card data or personal data, from its name and its values."""

import re
import unicodedata
from collections.abc import Sequence
from enum import StrEnum

from .card_numbers import has_card_numbers


class SensitiveData(StrEnum):
    """A class of values that a model must not store in clear. Each value is a plural noun for messages."""

    CARD_NUMBERS = "card numbers"
    SECURITY_CODES = "security codes"
    EMAILS = "email addresses"
    IP_ADDRESSES = "IP addresses"
    NATIONAL_IDS = "national ids"
    PHONE_NUMBERS = "phone numbers"
    ADDRESSES = "street addresses"
    NAMES = "personal names"


_PERSON = (
    "customer|cust|client|user|holder|owner|buyer|payer|payee|sender|recipient|receiver|beneficiary|passenger|member"
    "|person|contact|applicant|shopper|guest|billing|shipping|(?:bill|ship) ?to|account|card"
)
# Each matches the end of a name in lowercase words, so `ip_country` and `cvv_result` do not match. Order is precedence.
_NAME_PATTERNS = {
    SensitiveData.SECURITY_CODES: r"(?:card)?(?:cv[vcn]|csc|cav)|(?:security|card verification|card) ?code|pin|^cid",
    SensitiveData.CARD_NUMBERS: r"[dfm]?pan|(?:credit|debit)?(?:card|cc)|primary account",
    SensitiveData.EMAILS: r"(?:customer|user|billing|contact)?e ?mail(?: ?addr(?:ess)?)?",
    SensitiveData.IP_ADDRESSES: r"(?:client|remote|source|user)?ip(?: ?v)?(?: ?addr(?:ess)?)?|remote addr",
    SensitiveData.NATIONAL_IDS: (
        r"ssn|social ?security|national ?(?:id|identity|insurance)|tax ?(?:payer )?id|passport|nino|cpf|dni|nif|bsn"
        r"|pesel|aadhaa?r|curp|personnummer|(?:drivers?|driving) ?licen[cs]e|^(?:sin|tin|nin)"
    ),
    SensitiveData.PHONE_NUMBERS: r"(?:tele|cell|mobile)?phone|msisdn|tel|mobile(?= ?n)",
    SensitiveData.ADDRESSES: r"(?:street|\w*address|addr|adresse|direccion|strasse)(?: ?line| ?name)?",
    SensitiveData.NAMES: (
        rf"(?:{_PERSON}|first|last|middle|full|given|family|maiden|legal|sur|fore|nick|[fl]) ?name"
        r"|card ?holder(?: ?name)?|account ?holder|name ?on ?card|^(?:name|first|last|nom|prenom|nombre|apellido)"
        r"|vorname|nachname"
    ),
}
_NAME_MATCHERS = {
    data_class: re.compile(rf"\b(?:{pattern})(?: ?(?:number|num|no|nr|value))?(?: \d)?$").search
    for data_class, pattern in _NAME_PATTERNS.items()
}
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_match_derived_name = re.compile(r"(?:is|has|flag|same|new|num|count|days|age|distance)\b").match
_match_version_name = re.compile(r"version|\bver\b|build|browser|agent|firmware|\b(?:os|sdk|app)\b").search

_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_HEXTET = "[0-9a-fA-F]{1,4}"
# One match anywhere in a value identifies these.
VALUE_PATTERNS = {
    SensitiveData.EMAILS: re.compile(r"(?<![\w.+%'-])[\w.+%'-]++@[\w-]++(?:\.[\w-]+)*\.[^\W\d_]{2,}"),
    SensitiveData.IP_ADDRESSES: re.compile(
        rf"(?<![\w.])(?<![A-Za-z]/)(?:{_OCTET}\.){{3}}{_OCTET}(?!\.?\d)"
        rf"|(?<![\w:])(?:(?:{_HEXTET}:){{7}}{_HEXTET}|(?:{_HEXTET}:){{1,6}}(?::{_HEXTET}){{1,6}})(?![\w:])"
    ),
    SensitiveData.NATIONAL_IDS: re.compile(r"(?<![\w-])(?:\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d)(?![\w-])"),
}

_STREET_TYPES = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|terrace|close|highway"
_GIVEN_NAMES = (
    "james|john|robert|michael|william|david|richard|joseph|thomas|charles|christopher|daniel|matthew|anthony|mark"
    "|steven|paul|andrew|joshua|kevin|brian|george|peter|jason|ryan|eric|mary|patricia|jennifer|linda|elizabeth"
    "|barbara|susan|jessica|sarah|karen|lisa|nancy|sandra|ashley|emily|michelle|amanda|melissa|laura|anna|emma|olivia"
    "|alice|bob|jane|maria|jose|juan|carlos|luis|ana|jean|marie|pierre|hans|mohammed|ahmed|fatima|wei|priya|raj"
)
# Other text can resemble these, so at least the given fraction of the distinct values must match from their start.
_MAJORITY_PATTERNS = {
    SensitiveData.ADDRESSES: (
        re.compile(rf"(?i)\d+\w?,? (?:(?:\S+ ){{1,4}}(?:{_STREET_TYPES})|rue)\b|\S+(?:stra(?:ss|ß)e|str\.|weg) \d"),
        0.3,
    ),
    SensitiveData.NAMES: (re.compile(rf"(?i)(?:(?:mrs?|ms|dr)\.?|{_GIVEN_NAMES})(?: [^\W\d][\w.'-]*){{1,3}}$"), 0.15),
    SensitiveData.PHONE_NUMBERS: (re.compile(r"\+\d(?:[ ().-]{0,2}\d){8,14}$|\(?\d{3}\)?[ .-]\d{3}[.-]\d{4}$"), 0.5),
    SensitiveData.NATIONAL_IDS: (re.compile(r"[A-Z]{2}(?: ?\d\d){3} ?[A-D]$|\d{3} \d\d \d{4}$"), 0.8),
}
_match_security_code = re.compile(r"\d{3,6}").fullmatch
_match_long_integer = re.compile(r"\d{7,}").fullmatch
has_long_digit_sequence = re.compile(r"\d(?:[\W_]{0,3}\d){11}").search


def classify_name(name: str) -> SensitiveData | None:
    """Return the class that the column or field `name` suggests, or None."""
    words = _normalize_words(name)
    if _match_derived_name(words):
        return None
    return next((data_class for data_class, match_name in _NAME_MATCHERS.items() if match_name(words)), None)


def classify_column(name: str, distinct_values: Sequence[str], *, is_numeric: bool) -> SensitiveData | None:
    """Return the class of the column `name` with `distinct_values`, or None if it is not sensitive.

    If `is_numeric`, the values are numbers as text, with no decimal point in an integer, and may be a sample.
    """
    name_class = classify_name(name)
    if has_card_numbers(distinct_values):
        return SensitiveData.CARD_NUMBERS
    if name_class and _confirms_name_class(name_class, distinct_values, is_numeric=is_numeric):
        return name_class
    if is_numeric:
        return None
    joined_values = "\n".join(distinct_values)
    for data_class, pattern in VALUE_PATTERNS.items():
        is_version = data_class is SensitiveData.IP_ADDRESSES and _match_version_name(_normalize_words(name))
        if not is_version and pattern.search(joined_values):
            return data_class
    for data_class, (pattern, min_fraction) in _MAJORITY_PATTERNS.items():
        if sum(map(bool, map(pattern.match, distinct_values))) >= max(2, min_fraction * len(distinct_values)):
            return data_class
    return None


def _confirms_name_class(name_class: SensitiveData, distinct_values: Sequence[str], *, is_numeric: bool) -> bool:
    """Reject the columns that only describe such data, such as a `card` of brands or a `cvv` of check results."""
    match name_class:
        case SensitiveData.CARD_NUMBERS:
            return any(has_long_digit_sequence(value) for value in distinct_values if not is_numeric or value.isdigit())
        case SensitiveData.SECURITY_CODES:
            return any(map(_match_security_code, distinct_values))
        case SensitiveData.NAMES | SensitiveData.ADDRESSES | SensitiveData.EMAILS:
            return not is_numeric
        case _:
            return not is_numeric or any(map(_match_long_integer, distinct_values))


def _normalize_words(name: str) -> str:
    """Return the words of `name` in lowercase ASCII: `billingAddress_2` gives `billing address 2`."""
    unaccented_name = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.replace("ß", "ss")))
    return " ".join(_WORD_PATTERN.findall(unaccented_name)).lower()
