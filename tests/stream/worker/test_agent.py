"""The Faust agent, with no broker."""

import asyncio
import queue
import threading

import faust

from fraudline.stream.worker.agent import ScoringAgent


def run_agent(process, batches, wait_for_outcome):
    """Submit `batches`, call `wait_for_outcome` with the queue of failures on another thread, and return its result."""

    async def run():
        failures = queue.SimpleQueue()
        agent = ScoringAgent("test", process, failures.put)
        await agent.start()
        try:
            for batch in batches:
                agent.submit(batch)
            return await asyncio.to_thread(wait_for_outcome, failures)
        finally:
            await agent.stop()

    return asyncio.run(run())


def test_batches_are_processed_in_order_regardless_of_other_programs_variables(monkeypatch):
    monkeypatch.setenv("APP_VERSION", "1.2.3")
    monkeypatch.setenv("BROKER_URL", "amqp://")
    batches, processed = [f"batch-{number}" for number in range(50)], queue.SimpleQueue()
    assert run_agent(processed.put, batches, lambda _: [processed.get(timeout=30) for _ in batches]) == batches


def test_processing_does_not_block_the_callers_event_loop():
    has_started, may_finish, outcomes = threading.Event(), threading.Event(), queue.SimpleQueue()

    def process(_):
        has_started.set()
        outcomes.put(may_finish.wait(10))

    async def run():
        agent = ScoringAgent("test", process, outcomes.put)
        await agent.start()
        agent.submit("batch")
        await asyncio.to_thread(has_started.wait, 30)
        may_finish.set()
        await agent.stop()

    asyncio.run(run())
    assert outcomes.get(timeout=30) is True


def test_no_batch_is_processed_after_one_raises():
    processed, error = [], ArithmeticError("injected")

    def process(batch):
        processed.append(batch)
        if batch == "second":
            raise error

    assert run_agent(process, ["first", "second", "third"], lambda failures: failures.get(timeout=30)) is error
    assert processed == ["first", "second"]


def test_failed_handover_is_reported_and_no_later_batch_is_processed(monkeypatch):
    processed, error, put = [], RuntimeError("injected"), faust.Channel.put

    async def put_or_raise(channel, value):
        if value == "first":
            raise error
        await put(channel, value)

    monkeypatch.setattr(faust.Channel, "put", put_or_raise)
    assert run_agent(processed.append, ["first", "second"], lambda failures: failures.get(timeout=30)) is error
    assert processed == []
