"""History features by brute force, from their definitions."""

import math
import statistics
from typing import NamedTuple


class Transaction(NamedTuple):
    id: str
    time: float
    card: str | None
    merchant: str | None
    amount: float | None


class Fraud(NamedTuple):
    card: str | None
    merchant: str | None
    reported_at: float
    withdrawn_at: float = math.inf


def compute_reference_features(transaction, earlier_arrivals, frauds, windows):
    """Return the features of `transaction` by name, with None for a missing value. `windows` maps names to seconds."""
    card_features = _compute_card_features(transaction, earlier_arrivals, windows)
    return (
        (card_features if transaction.card else dict.fromkeys(card_features))
        | _compute_fraud_features(transaction, "card", frauds, windows)
        | _compute_fraud_features(transaction, "merchant", frauds, windows)
    )


def _compute_card_features(transaction, earlier_arrivals, windows):
    time = transaction.time
    own = sorted((other for other in earlier_arrivals if other.card == transaction.card), key=lambda other: other.time)
    longest = [other for other in own if time - max(windows.values()) < other.time <= time]
    recent_amounts = [other.amount for other in longest[-21:] if other.amount is not None]
    median = statistics.median(recent_amounts) if recent_amounts else None
    maximum = max(recent_amounts, default=None)
    outlier_ages = [
        time - other.time for other in longest[-21:] if other.amount is not None and other.amount > 3 * median
    ]
    is_new = all(other.merchant != transaction.merchant for other in longest)
    features = {
        "card_seconds_since_last": time - longest[-1].time if longest else None,
        "card_amount_median": median,
        "card_amount_to_median": _divide(transaction.amount, median),
        "card_amount_to_max": _divide(transaction.amount, maximum),
        "card_max_to_median": _divide(maximum, median),
        "card_outlier_count": len(outlier_ages) if recent_amounts else None,
        "card_seconds_since_outlier": min(outlier_ages, default=None),
        "card_is_new_merchant": int(is_new) if transaction.merchant else None,
    }
    for name, seconds in windows.items():
        window = [other for other in longest if other.time > time - seconds]
        amounts = [other.amount for other in window if other.amount is not None]
        mean = statistics.fmean(amounts) if amounts else None
        features |= {
            f"card_count_{name}": len(window),
            f"card_amount_sum_{name}": sum(amounts),
            f"card_amount_mean_{name}": mean,
            f"card_amount_to_mean_{name}": _divide(transaction.amount, mean),
            f"card_mean_to_median_{name}": _divide(mean, median),
            f"card_distinct_merchant_{name}": len({other.merchant for other in window} - {None}),
        }
    return features


def _compute_fraud_features(transaction, column, frauds, windows):
    time, key = transaction.time, getattr(transaction, column)
    known = [fraud for fraud in frauds if time - max(windows.values()) < fraud.reported_at <= time < fraud.withdrawn_at]
    own = [fraud for fraud in known if getattr(fraud, column) == key]
    ages = [time - fraud.reported_at for fraud in own]
    features = {f"fraud_count_{name}": sum(age < seconds for age in ages) for name, seconds in windows.items()}
    features |= {
        "seconds_since_last_fraud": min(ages, default=None),
        "seconds_since_first_fraud": max(ages, default=None),
    }
    if column != "card":
        cards_elsewhere = {fraud.card for fraud in known if fraud.merchant not in (key, None)} - {None}
        ages = [time - fraud.reported_at for fraud in own if fraud.card not in cards_elsewhere]
        features |= {
            "exclusive_fraud_count": len(ages),
            "seconds_since_last_exclusive_fraud": min(ages, default=None),
            "seconds_since_first_exclusive_fraud": max(ages, default=None),
        }
    return {f"{column}_{name}": value if key else None for name, value in features.items()}


def _divide(numerator, denominator):
    return None if numerator is None or not denominator else numerator / denominator
