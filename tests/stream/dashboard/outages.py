"""Helpers that suspend a process and check which cards become stale."""

import contextlib
import signal

from playwright.sync_api import expect

from tests.support.waiting import wait_until

STATUS_CARDS = ["throughput", "lag", "alert-count", "drift", "dead-letters", "workers"]  # These need both services.
KAFKA_CARDS = [*STATUS_CARDS, "precision", "alerts"]
REDIS_CARDS = [*STATUS_CARDS, "threshold"]
ALL_CARDS = [*KAFKA_CARDS, "threshold"]


@contextlib.contextmanager
def suspend_process(process):
    """Suspend `process` with SIGSTOP until the context exits."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def expect_stale_cards(page, card_ids):
    """Wait until exactly the cards in `card_ids` are stale on `page`, and check its liveness indicator."""

    def has_expected_stale_cards():
        stale_cards = page.locator("[data-stale^='Not live: as of']")
        return sorted(stale_cards.evaluate_all("cards => cards.map(card => card.id)")) == sorted(card_ids)

    wait_until(has_expected_stale_cards, f"only {card_ids} to be stale", interval_seconds=0.4)
    expected_liveness = "Live" if not card_ids else "Not live" if card_ids == ALL_CARDS else "Partly live"
    expect(page.locator("#liveness")).to_have_text(expected_liveness)
