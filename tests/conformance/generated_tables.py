"""Seeded synthetic tables whose cells are written as different source systems write them."""

import random
from datetime import UTC, datetime, timedelta

START_TIME = datetime(2024, 3, 13, tzinfo=UTC)
TIME_FORMATTERS = {
    "ISO 8601": datetime.isoformat,
    "seconds": lambda time: int(time.timestamp()),
    "day first": lambda time: f"{time:%d/%m/%Y %H:%M:%S}",
    "milliseconds": lambda time: int(time.timestamp()) * 10**3,
    "BigQuery": lambda time: f"{time:%Y-%m-%d %H:%M:%S} UTC",
    "nanoseconds": lambda time: int(time.timestamp()) * 10**9,
}
TIME_COLUMNS = ("timestamp", "opened_date", "birth_date")
MISSING_CELLS = [None, "NA", "n/a", "None", "-", "NULL", "NaN"]
UNUSUAL_TIMES = [0, -1, 19783, "9999-12-31", "0001-01-01T00:00:00Z", "1900-01-01", "1970-01-20", "soon"]


def generate_tables(seed, training_row_count=60, later_row_count=12):
    """Return the training rows and the later rows for `seed`, as dictionaries. Some later cells have other formats."""
    rng = random.Random(seed)
    formatters = list(TIME_FORMATTERS.values())
    training_formatters = {
        name: formatters[(seed + index) % len(formatters)] for index, name in enumerate(TIME_COLUMNS)
    }
    missing_cell = MISSING_CELLS[seed % 3]
    training_rows = []
    for index in range(training_row_count):
        row = _generate_row(rng, index)
        row |= {name: format_time(row[name]) for name, format_time in training_formatters.items()}
        row |= {name: missing_cell for name in ("opened_date", "country", "risk") if rng.random() < 0.2}
        training_rows.append(row | {"is_fraud": int(index % 5 == 0)})
    later_rows = []
    for index in range(training_row_count, training_row_count + later_row_count):
        row = _generate_row(rng, index)
        for name in TIME_COLUMNS:
            format_time = training_formatters[name]
            if rng.random() < 0.15 and (other := rng.choice(formatters)) is not TIME_FORMATTERS["day first"]:
                format_time = other
            row[name] = rng.choice(UNUSUAL_TIMES) if rng.random() < 0.1 else format_time(row[name])
        row["postcode"] = rng.choice([str, int])(row["postcode"])
        row |= {name: rng.choice(MISSING_CELLS) for name in ("country", "risk") if rng.random() < 0.4}
        row |= {name: rng.choice(MISSING_CELLS) for name in ("channel", "opened_date") if rng.random() < 0.1}
        later_rows.append(row)
    return training_rows, later_rows


def _generate_row(rng, index):
    return {
        "transaction_id": f"T{index}",
        "timestamp": START_TIME + timedelta(hours=index, seconds=rng.randrange(3600)),
        "amount": round(rng.uniform(1, 500), 2),
        "opened_date": START_TIME - timedelta(days=rng.randrange(3000)),
        "birth_date": START_TIME - timedelta(days=rng.randrange(18 * 365, 80 * 365)),
        "postcode": rng.choice(["01201", "00501", "30301"]),
        "country": rng.choice(["US", "CA", "BR"]),
        "channel": rng.choice(["web", "shop", "None"]),
        "risk": rng.randrange(100),
    }
