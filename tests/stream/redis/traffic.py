"""Events for the stored model, which needs no training."""

from datetime import timedelta

from tests.contracts.inputs import START_TIME, build_event

EVENT_COUNT = 220


def send_events(live, id_prefix):
    """Send `EVENT_COUNT` events over two hours of event time, with ids that start with `id_prefix`."""
    times = [START_TIME + timedelta(hours=2 * index / EVENT_COUNT) for index in range(EVENT_COUNT)]
    live.send_records(build_event(f"{id_prefix}-{time}", when=time.isoformat()) for time in times)
