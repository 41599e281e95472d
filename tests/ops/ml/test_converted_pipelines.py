"""What skl2onnx writes gives scikit-learn's predictions and onnxruntime's numbers."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import (
    DictionaryType,
    FloatTensorType,
    StringTensorType,
)
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import pyonnx
from tests.support import assert_same, run, run_onnxruntime, sample

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

X = sample(90, 5)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]


def check_converted(estimator, x, **options):
    model = to_onnx(estimator, x[:1], **options)
    feeds = {model.graph.input[0].name: x}
    outputs = run(model, feeds)
    assert_same(outputs, run_onnxruntime(model, feeds))
    assert_same(run_onnxruntime(pyonnx.optimize(model), feeds), outputs)
    return outputs[0]


@pytest.mark.parametrize("names", [["no", "yes"], [3, 1, 8, 5]])
@pytest.mark.parametrize(
    "classifier",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(7, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        svm.SVC(kernel="poly", coef0=1),
        svm.SVC(kernel="sigmoid"),
        svm.SVC(probability=True, random_state=0),
        make_pipeline(
            SimpleImputer(),
            preprocessing.StandardScaler(),
            SelectKBest(k=3),
            svm.SVC(kernel="linear"),
        ),
    ],
    ids=lambda classifier: type(classifier).__name__,
)
def test_classifiers(classifier, names):
    y = np.array(names)[SIGNAL.argsort().argsort() * len(names) // len(X)]
    assert is_classifier(classifier.fit(X, y))
    last = classifier[-1] if hasattr(classifier, "steps") else classifier
    labels = check_converted(classifier, X, options={id(last): {"zipmap": False}})
    assert labels.tolist() == classifier.predict(X).tolist()


@pytest.mark.parametrize(
    "regressor",
    [
        ensemble.ExtraTreesRegressor(5, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
        linear_model.Ridge(),
        svm.SVR(),
        svm.NuSVR(kernel="poly", degree=2),
        svm.OneClassSVM(nu=0.3),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_regressors(regressor):
    y = check_converted(regressor.fit(X, SIGNAL), X + 0.1)
    np.testing.assert_allclose(y.ravel(), regressor.predict(X + 0.1), atol=1e-4)


def test_probabilities_come_as_a_list_of_dicts():
    classifier = linear_model.LogisticRegression().fit(X, np.where(SIGNAL > 0, "up", "down"))
    _, rows = run(to_onnx(classifier, X[:1]), {"X": X[:3]})
    expected = classifier.predict_proba(X[:3])
    assert rows == [pytest.approx({"down": down, "up": up}, abs=1e-6) for down, up in expected]


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(ngram_range=(1, 3), stop_words=["the"]),
        CountVectorizer(binary=True, token_pattern=r"[a-z]+|\d+"),
        TfidfVectorizer(ngram_range=(2, 2), lowercase=False),
        TfidfVectorizer(analyzer="char", ngram_range=(1, 2)),
    ],
)
def test_text(vectorizer):
    texts = np.array(["The cat sat on the mat", "", "Dogs bark; 12 cats sat, cats sat."], object)
    options = {type(vectorizer): {"locale": "C"}}
    check_converted(vectorizer.fit(texts), texts, options=options)


def test_dicts():
    vectorizer = DictVectorizer().fit([{"a": 1, "b": 2}, {"c": 3}])
    kind = DictionaryType(StringTensorType([1]), FloatTensorType([1]))
    model = to_onnx(vectorizer, initial_types=[("X", kind)])
    for row, expected in (({"c": 0.5, "a": 2, "new": 9}, [2, 0, 0.5]), ({}, [0, 0, 0])):
        assert_same(run(model, {"X": row}), [np.array([expected], np.float32)])
