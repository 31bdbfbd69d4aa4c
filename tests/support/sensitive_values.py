"""Made-up card numbers and personal data, and a search for them in output."""

import random
import re


def add_check_digit(digits):
    """Append the Luhn check digit to `digits`."""
    total = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(reversed(digits)))
    return digits + str(-total % 10)


def make_card_numbers(count, prefix="400000", length=16):
    """Return `count` valid card numbers of `length` digits that start with `prefix`."""
    rng = random.Random(0)
    return [
        add_check_digit(prefix + "".join(rng.choices("123456789", k=length - len(prefix) - 1))) for _ in range(count)
    ]


def make_long_ids(count):
    """Return `count` random ids with the length and first digit of a card number. About a tenth pass the Luhn check."""
    rng = random.Random(0)
    return [str(rng.randrange(4 * 10**15, 5 * 10**15)) for _ in range(count)]


def group_digits(card_number, separator):
    """Join each four digits of `card_number` with `separator`."""
    return separator.join(re.findall(r"\d{1,4}", card_number))


CARD_FORMATS = {
    "plain": str,
    "spaces": lambda card: group_digits(card, " "),
    "hyphens": lambda card: group_digits(card, "-"),
    "dots": lambda card: group_digits(card, "."),
    "no-break spaces": lambda card: group_digits(card, "\xa0"),
    "thousands": lambda card: f"{int(card):,}",
    "float": lambda card: f"{card}.0",
    "scientific": lambda card: f"{card[0]}.{card[1:]}e+{len(card) - 1}",
    "zero-padded": lambda card: card.zfill(22),
    "among words": lambda card: f"visa {group_digits(card, ' ')} 12/29",
    "prefixed": lambda card: f"PAN{card}",
    "track data": lambda card: f";{card}=29121010000?",
}
# By conventional column name, a function from an index to a value.
PERSONAL_DATA = {
    "customer_name": lambda index: f"Maria Example{'abcdefgh'[index % 8]}{'klmnop'[index % 6]}",
    "billingAddress": lambda index: f"{index + 100} Example Road",
    "Email": lambda index: f"user{index}@example.com",
    "ip": lambda index: f"192.0.2.{index + 100}",
    "client_ipv6": lambda index: f"2001:db8::{index + 4096:x}",
    "SSN": lambda index: f"900-12-{index + 1000}",
    "phone_number": lambda index: f"+44 7700 900{index + 100}",
}


def find_leaks(secrets, text):
    """Return the `secrets` that occur in `text`, ignoring letter case and separators."""

    def normalize(value):
        return re.sub(r"[ ,.\xa0-]", "", value).lower()

    normalized_text = normalize(text)
    return [secret for secret in secrets if normalize(secret) in normalized_text]
