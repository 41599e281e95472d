"""scikit-learn pipelines, as skl2onnx writes them."""

from __future__ import annotations

import importlib
import inspect
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.engines import Feeds


def forest(path: Path) -> Feeds:
    x, y = load_wine(return_X_y=True)
    x = x.astype(np.float32)
    pipeline = make_pipeline(
        SimpleImputer(), StandardScaler(), RandomForestClassifier(random_state=0)
    )
    path.write_bytes(to_onnx(pipeline.fit(x, y), x[:1]).SerializeToString())
    x[::30, 2] = np.nan
    return {"X": x[::3]}


def tfidf(path: Path) -> Feeds:
    """Tells from which standard module a line of a docstring comes."""
    examples = [
        (line.strip(), module)
        for module in ("argparse", "difflib", "statistics")
        for _, member in inspect.getmembers(importlib.import_module(module))
        if getattr(member, "__module__", None) == module
        for line in (member.__doc__ or "").splitlines()
        if len(line.split()) > 5
    ]
    texts, labels = zip(*examples)
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=10))
    model = to_onnx(
        pipeline.fit(texts, labels),
        initial_types=[("text", StringTensorType([None, 1]))],
        options={TfidfVectorizer: {"locale": "C"}},
    )
    path.write_bytes(model.SerializeToString())
    return {"text": np.array(texts[::20])[:, None]}  # Unicode, which is stored without pickle.


RECIPES = {"sk-forest": forest, "sk-tfidf": tfidf}
