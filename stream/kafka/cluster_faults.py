"""Describes the faults in a `ClusterState`, each with its fix."""

from ...detector.errors import format_option
from ..settings import Settings
from .broker_probe import BrokerAddress, ProbeResult
from .inspection import ClusterState, format_broker_ids

_FAULTS_AND_FIXES = {
    ProbeResult.REFUSED: ("is not running: nothing listens on its port", "Start that broker"),
    ProbeResult.UNRESPONSIVE: (
        "accepts connections but sends no response, so it is frozen or overloaded",
        "Resume or restart that broker",
    ),
    ProbeResult.UNREACHABLE: ("is unreachable", "Check its host, the network and any firewall"),
    ProbeResult.UNRESOLVED: ("has a host name that does not resolve", "Check DNS"),
}


def describe_broker_faults(settings: Settings, state: ClusterState) -> str | None:
    """Describe the brokers that are down in `state`, or return None if there are none."""
    subject = f"Kafka at {settings.kafka}"
    faults = {address: result for address, result in state.probe_results.items() if result in _FAULTS_AND_FIXES}
    address_advice = f"set its address with {format_option('kafka')} or FRAUDLINE_KAFKA"
    if not state.probe_results:
        return f"{subject} does not answer: that is not a list of host:port. Check the syntax, and {address_advice}."
    if state.responsive_addresses:
        if not (faults or state.offline_broker_ids or state.leaderless_topics):
            return None
        sentences = [f"{subject} is only partly available."]
    elif all(address.is_loopback and result is ProbeResult.REFUSED for address, result in faults.items()):
        return (
            f"{subject} does not answer: nothing listens there. "
            f"Start it with `fraudline services`, or {address_advice}."
        )
    else:
        sentences = [f"{subject} does not answer."]
    # A bootstrap address is often another name for an advertised one, whose sentence has the broker id.
    identified_faults = {(address.port, result) for address, result in faults.items() if address in state.broker_ids}
    sentences += [
        _describe_fault(state, address, result)
        for address, result in faults.items()
        if address in state.broker_ids or (address.port, result) not in identified_faults
    ]
    if offline_ids := state.offline_broker_ids - {state.broker_ids.get(address) for address in faults}:
        sentences.append(f"The cluster is running without {format_broker_ids(offline_ids)}. Restart each such broker.")
    if state.leaderless_topics:
        sentences.append(f"Partitions of {', '.join(state.leaderless_topics)} have no leader until a replica returns.")
    if not state.broker_ids:
        sentences.append(f"If that is not Kafka's address, {address_advice}.")
    return " ".join(sentences)


def describe_deleted_topics(settings: Settings, state: ClusterState) -> str:
    """Describe the deleted topics in `state`, of which there is at least one."""
    return " ".join(
        f"The topic {topic} was deleted from Kafka at {settings.kafka}. Create it again."
        for topic in state.deleted_topics
    )


def _describe_fault(state: ClusterState, address: BrokerAddress, result: ProbeResult) -> str:
    fault, fix = _FAULTS_AND_FIXES[result]
    if (broker_id := state.broker_ids.get(address)) is None:
        return f"The broker at {address} {fault}. {fix}."
    if result is not ProbeResult.UNRESPONSIVE and state.responsive_addresses:
        fix += ", or correct its advertised.listeners"
    return f"Broker {broker_id} at {address} {fault}. {fix}."
