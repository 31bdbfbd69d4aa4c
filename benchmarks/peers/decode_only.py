"""The upper bound on throughput: the plain loop, which decodes each event to a msgspec struct and discards it."""

from collections import deque

from .confluent_loop import consume_batches
from .job import ScoringJob


def main() -> None:
    job = ScoringJob()
    for records in consume_batches(job):
        # Keeping the structs would double the time, because of cache misses.
        deque(map(job.decode_event, records), maxlen=0)


if __name__ == "__main__":
    main()
