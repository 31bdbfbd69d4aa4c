"""The librdkafka error codes that no retry can fix, grouped by their fix. Every other code is retriable."""

from confluent_kafka import KafkaError

# Transactions with group metadata and stable offset fetches (KIP-447) need 2.5, and topic ids (KIP-516) need 2.8.
MIN_BROKER_VERSION = "2.8"
VERSION_ADVICE = (
    f"Fraudline needs Kafka {MIN_BROKER_VERSION} or later, with transactions and topic ids. Upgrade the brokers, and "
    "their inter.broker.protocol.version and log.message.format.version if those are set."
)

AUTHORIZATION_CODES = frozenset(
    {
        KafkaError.TOPIC_AUTHORIZATION_FAILED,
        KafkaError.GROUP_AUTHORIZATION_FAILED,
        KafkaError.CLUSTER_AUTHORIZATION_FAILED,
        KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        KafkaError.DELEGATION_TOKEN_AUTHORIZATION_FAILED,
    }
)
VERSION_CODES = frozenset(
    {
        KafkaError.UNSUPPORTED_VERSION,
        KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT,
        KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
        KafkaError.UNSUPPORTED_ENDPOINT_TYPE,
        KafkaError._UNSUPPORTED_FEATURE,
    }
)
LIMIT_CODES = frozenset(
    {
        KafkaError.MSG_SIZE_TOO_LARGE,
        KafkaError.RECORD_LIST_TOO_LARGE,
        KafkaError.INVALID_MSG_SIZE,
        KafkaError.INVALID_RECORD,
        KafkaError._INVALID_DIFFERENT_RECORD,
        KafkaError.INVALID_TIMESTAMP,
        KafkaError.OFFSET_METADATA_TOO_LARGE,
        KafkaError.INVALID_COMMIT_OFFSET_SIZE,
        KafkaError.INVALID_TRANSACTION_TIMEOUT,
        KafkaError.INVALID_SESSION_TIMEOUT,
        KafkaError.INVALID_PARTITIONS,
        KafkaError.INVALID_REPLICATION_FACTOR,
        KafkaError.INVALID_REPLICA_ASSIGNMENT,
        KafkaError.INVALID_CONFIG,
        KafkaError.POLICY_VIOLATION,
        KafkaError.TOPIC_DELETION_DISABLED,
    }
)
CLIENT_CONFIG_CODES = frozenset(
    {
        KafkaError.UNSUPPORTED_SASL_MECHANISM,
        KafkaError.ILLEGAL_SASL_STATE,
        KafkaError.SASL_AUTHENTICATION_FAILED,
        KafkaError.SECURITY_DISABLED,
        KafkaError.MISMATCHED_ENDPOINT_TYPE,
        KafkaError.TOPIC_EXCEPTION,
        KafkaError.INVALID_GROUP_ID,
        KafkaError.INVALID_REQUIRED_ACKS,
        KafkaError.INVALID_REQUEST,
        KafkaError._INVALID_ARG,
        KafkaError._INVALID_TYPE,
        KafkaError._NOT_CONFIGURED,
    }
)
GROUP_CONFLICT_CODES = frozenset(
    {
        KafkaError.INCONSISTENT_GROUP_PROTOCOL,
        KafkaError.UNSUPPORTED_ASSIGNOR,
        KafkaError.FENCED_INSTANCE_ID,
        KafkaError.UNRELEASED_INSTANCE_ID,
        KafkaError._UNKNOWN_PROTOCOL,
    }
)
UNDECODABLE_BATCH_CODES = frozenset({KafkaError._BAD_COMPRESSION, KafkaError._NOT_IMPLEMENTED})
PERMANENT_CODES = (
    AUTHORIZATION_CODES
    | VERSION_CODES
    | LIMIT_CODES
    | CLIENT_CONFIG_CODES
    | GROUP_CONFLICT_CODES
    | UNDECODABLE_BATCH_CODES
)

# Permanent only if they recur, because a race can also cause them. For example, librdkafka assumes an old broker
# after a disconnection during version negotiation.
PERMANENT_IF_RECURRING_CODES = frozenset(
    {KafkaError._UNSUPPORTED_FEATURE, KafkaError._INVALID_ARG, KafkaError.INVALID_REQUEST}
)

# Retriable, and a normal result of a rebalance, so they do not indicate a fault in the cluster.
REBALANCE_CODES = frozenset(
    {
        KafkaError.ILLEGAL_GENERATION,
        KafkaError.UNKNOWN_MEMBER_ID,
        KafkaError.REBALANCE_IN_PROGRESS,
        KafkaError.PRODUCER_FENCED,
        KafkaError._FENCED,
        KafkaError._ASSIGNMENT_LOST,
        KafkaError._AUTO_OFFSET_RESET,
        KafkaError._PARTITION_EOF,
    }
)


def get_cause_code(error: KafkaError) -> int:
    """Return the code of `error`, or of the permanent error that a consumer's `_FATAL` error quotes."""
    if error.code() != KafkaError._FATAL:
        return error.code()
    return next((code for code in PERMANENT_CODES if KafkaError(code).str() in error.str()), KafkaError._FATAL)
