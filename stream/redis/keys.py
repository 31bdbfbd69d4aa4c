"""The name of every Redis key. The names are a stored format: docs/reference.md lists them."""


class RedisKeys:
    """The keys of one `namespace`."""

    def __init__(self, namespace: str) -> None:
        self.prefix = f"{namespace}:"
        self.all_keys_pattern = f"{self.prefix}*"
        self.threshold = f"{self.prefix}threshold"
        self.threshold_state = f"{self.prefix}threshold:note"
        self.threshold_history = f"{self.prefix}threshold:history"
        self.totals = f"{self.prefix}counts"
        self.ledger_positions = f"{self.prefix}ledger"
        self.group_offsets = f"{self.prefix}offsets"
        self.worker_names = f"{self.prefix}workers"
        self.write_probe = f"{self.prefix}probe"  # exists only within a script; see prelude.lua

    def get_minute_key(self, unix_minute: int) -> str:
        """Return the key of the totals of `unix_minute`."""
        return f"{self.prefix}minute:{unix_minute}"

    def get_window_key(self, model_id: str, unix_hour: int, replay_run: str | None = None) -> str:
        """Return the key of the counters of `model_id` for the event-time `unix_hour`, live or in `replay_run`."""
        if replay_run is not None:
            return f"{self.prefix}replay:drift:{model_id}:{replay_run}:{unix_hour}"
        return f"{self.prefix}drift:{model_id}:{unix_hour}"

    def get_window_index_key(self, model_id: str) -> str:
        """Return the key that lists the live windows of `model_id`."""
        return f"{self.prefix}windows:{model_id}"

    def get_replay_index_key(self, model_id: str) -> str:
        """Return the key that lists the replay runs of `model_id`, and the windows of each."""
        return f"{self.prefix}replay:windows:{model_id}"

    def get_worker_key(self, worker_name: str) -> str:
        """Return the key of the registry entry of `worker_name`."""
        return f"{self.prefix}worker:{worker_name}"

    def get_model_key(self, model_id: str) -> str:
        """Return the key of the metadata of `model_id`."""
        return f"{self.prefix}model:{model_id}"
