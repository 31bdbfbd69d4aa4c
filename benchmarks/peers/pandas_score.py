"""`fraudline score` as a pandas and scikit-learn script: CSV_PATH MODEL_DIRECTORY PICKLE_PATH OUTPUT_PATH.

pyarrow's parser and the forests both use every core. The autoencoder runs in onnxruntime.
"""

import pickle
import sys
from pathlib import Path

import pandas as pd

from .scoring import Scorer


def main(csv_path: Path, model_directory: Path, pickle_path: Path, output_path: Path) -> None:
    """Score `csv_path` with `model_directory` and the scikit-learn forests in `pickle_path`, into `output_path`."""
    forests = pickle.loads(pickle_path.read_bytes())
    scorer = Scorer(model_directory, lambda name: forests[name].predict)
    frame = pd.read_csv(csv_path, engine="pyarrow", usecols=scorer.field_names)
    probabilities, anomaly_scores = scorer.score_rows(frame[scorer.field_names].to_numpy("float64"))
    columns = {
        "id": f"{csv_path.stem}-" + (frame.index + 1).astype(str),
        "probability": probabilities.round(9),
        "anomaly_score": anomaly_scores.round(6),
        "alert": (probabilities > scorer.threshold).astype("int8"),
    }
    pd.DataFrame(columns).to_csv(output_path, index=False)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
