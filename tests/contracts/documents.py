"""The JSON documents of the stream scenario whose shapes are pinned, by their names in `released/shapes.json`."""

import json

from tests.contracts.inputs import STORED_MODEL_ID, compute_replay_key
from tests.contracts.stream_scenario import get_values

OUTPUT_NAMES = ("status", "dead-letters", "alerts")
DASHBOARD_ENDPOINTS = ("GET /api/state", "GET /api/preview", "POST /api/threshold", "POST /api/labels")


def extract_kafka_documents(outputs):
    kafka = outputs["kafka"]
    topic_id = kafka["topics"]["transactions"]["id"]
    documents = {f"topic {name}": get_values(kafka, name) for name in ("alerts", "anomalies", "labels", "ledger")}
    documents |= {f"bookmark {key}": get_values(kafka, "bookmarks", key) for key in ("threshold", "totals")}
    documents["bookmark dead-letters"] = get_values(kafka, "bookmarks", "dead-letters")
    documents["bookmark replay"] = get_values(kafka, "bookmarks", compute_replay_key(topic_id))
    text = json.dumps(documents)
    for name, topic in kafka["topics"].items():
        text = text.replace(topic["id"], f"<id of {name}>")
    return json.loads(text)


def extract_redis_documents(outputs):
    values = {name: stored["value"] for name, stored in outputs["redis_with_worker"].items()}
    return {
        "key threshold:note": json.loads(values["threshold:note"]),
        "key threshold:history": [json.loads(change) for change in values["threshold:history"]],
        "key windows": json.loads(values[f"windows:{STORED_MODEL_ID}"]),
        "key model": json.loads(values[f"model:{STORED_MODEL_ID}"]),
        "key worker": [json.loads(values[f"worker:{name}"]) for name in values["workers"]],
    }
