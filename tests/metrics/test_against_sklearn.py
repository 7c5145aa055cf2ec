"""Every metric against scikit-learn's."""

import math
import tracemalloc

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from netcli.encoders import ClassTarget, LabelsTarget, NumberTarget
from netcli.evaluation.monitor import is_higher_better
from netcli.metrics import MetricTotals, find_metric
from netcli.metrics.classification import Decisions

SCORERS = {
    "precision": sklearn_metrics.precision_score,
    "recall": sklearn_metrics.recall_score,
    "f1": sklearn_metrics.f1_score,
}


def classes(count, **fields):
    defaults = {"positive": 1, "frequencies": (1 / count,) * count}
    return ClassTarget(name="y", classes=names_of(count), **defaults | fields)


def labels(*frequencies):
    return LabelsTarget(name="y", classes=names_of(len(frequencies)), frequencies=frequencies)


def number(*shape):
    return NumberTarget(name="y", mean=100.0, std=7.0, shape=shape)


def names_of(count):
    return tuple(f"c{index}" for index in range(count))


@pytest.fixture
def random():
    return np.random.default_rng(0)


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True).astype(np.float64))
    return powers / powers.sum(axis=-1, keepdims=True)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits.astype(np.float64)))


def totals_of(target, names, outputs, expected, threshold=None, batch_size=7):
    """Return a `MetricTotals` of the rows, reusing one buffer as compiled code does."""
    totals, buffer = MetricTotals(target, names, threshold), np.empty_like(outputs[:batch_size])
    for start in range(0, len(outputs), batch_size):
        batch = outputs[start : start + batch_size]
        buffer[: len(batch)] = batch
        totals.add(buffer[: len(batch)], expected[start : start + batch_size])
    return totals


def check(expected_metrics, target, outputs, expected, threshold=None):
    for batch_size in (1, 7, len(outputs)):
        found = totals_of(
            target, list(expected_metrics), outputs, expected, threshold, batch_size
        ).result()
        assert list(found) == list(expected_metrics)
        for name, value in expected_metrics.items():
            assert type(found[name]) is (list if name == "confusion_matrix" else float)
            np.testing.assert_allclose(found[name], value, rtol=1e-12, err_msg=name)


def decision_metrics(actual, predicted, **options):
    rates = {
        name: of(actual, predicted, zero_division=0, **options) for name, of in SCORERS.items()
    }
    return rates | {"accuracy": sklearn_metrics.accuracy_score(actual, predicted)}


@pytest.mark.parametrize("shape", [(), (3,), (2, 2)])
@pytest.mark.parametrize("dense", [False, True])
def test_multiclass_metrics(shape, dense, random):
    # Rows are drawn from a few, with repeated logits, so that every kind of tie occurs.
    kinds = random.integers(-3, 4, (12, 7)).astype(np.float32)
    logits = kinds[random.integers(0, 12, (60, *shape))]
    probabilities = softmax(logits + 3 * random.standard_normal(logits.shape))
    expected = probabilities if dense else probabilities.argmax(axis=-1).astype(np.int32)
    actual, scores = probabilities.argmax(axis=-1).ravel(), softmax(logits).reshape(-1, 7)
    loss = sklearn_metrics.log_loss(actual, scores)
    if dense:
        each = np.tile(np.arange(7), len(scores)), np.repeat(scores, 7, axis=0)
        loss = sklearn_metrics.log_loss(*each, sample_weight=probabilities.ravel())
    expected_metrics = decision_metrics(actual, scores.argmax(axis=1), average="macro") | {
        "top_5": sklearn_metrics.top_k_accuracy_score(actual, scores, k=5),
        "top_2": sklearn_metrics.top_k_accuracy_score(actual, scores, k=2),
        "top_3": sklearn_metrics.top_k_accuracy_score(actual, scores, k=3),
        "top_9": 1,
        "roc_auc": sklearn_metrics.roc_auc_score(actual, scores, multi_class="ovr"),
        "confusion_matrix": sklearn_metrics.confusion_matrix(actual, scores.argmax(axis=1)),
        "perplexity": math.exp(loss),
    }
    check(expected_metrics, classes(7, shape=shape, dense=dense), logits, expected)


@pytest.mark.parametrize("threshold", [None, 0, 0.2, 0.5, 1])
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("width", [1, 2])
def test_binary_metrics(width, positive, threshold, random):
    logits = random.integers(-2, 3, (50, width)).astype(np.float32)
    margin = logits[:, 0] if width == 1 else logits[:, 1] - logits[:, 0]
    actual = (margin + 2 * random.standard_normal(50) > 1).astype(np.int32)
    probability = sigmoid(margin if positive else -margin)
    predicted = (margin > 0).astype(int)
    if threshold is not None:
        predicted = np.where(probability >= threshold, positive, 1 - positive)
    expected_metrics = decision_metrics(actual, predicted, pos_label=positive) | {
        "roc_auc": sklearn_metrics.roc_auc_score(actual == positive, probability),
        "confusion_matrix": sklearn_metrics.confusion_matrix(actual, predicted),
        "perplexity": math.exp(sklearn_metrics.log_loss(actual, sigmoid(margin))),
    }
    check(expected_metrics, classes(2, positive=positive), logits, actual, threshold)


def test_absent_classes(random):
    """Class 3 is predicted and never true, and class 4 is neither."""
    logits, actual = random.standard_normal((40, 5)) - [0, 0, 0, 0, 50], random.integers(0, 3, 40)
    predicted, scores = logits.argmax(axis=1), softmax(logits)
    expected_metrics = decision_metrics(actual, predicted, average="macro") | {
        "roc_auc": np.mean(
            [sklearn_metrics.roc_auc_score(actual == n, scores[:, n]) for n in range(3)]
        ),
        "confusion_matrix": sklearn_metrics.confusion_matrix(actual, predicted, labels=range(5)),
    }
    check(expected_metrics, classes(5), logits, actual)

    table = totals_of(classes(5), ["accuracy"], logits, actual).statistic(Decisions).by_class()
    rows = sklearn_metrics.precision_recall_fscore_support(
        actual, predicted, labels=range(5), zero_division=0
    )
    assert tuple(table) == names_of(5)
    for heading, column in zip(["precision", "recall", "f1", "rows"], rows, strict=True):
        assert [row[heading] for row in table.values()] == pytest.approx(column)


def test_roc_auc_is_nan_with_a_single_class():
    check({"roc_auc": math.nan, "f1": 0}, classes(2), -np.ones((4, 1)), np.zeros(4, np.int32))


def test_roc_auc_ranks_saturated_logits():
    check({"roc_auc": 1}, classes(2), np.array([[800.0], [900.0]]), np.array([0, 1]))


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_multilabel_metrics(threshold, random):
    logits = random.integers(-3, 3, (60, 4)).astype(np.float32)
    actual = (logits + random.standard_normal(logits.shape) > 0).astype(np.float32)
    actual[:, 3], logits[:, 3] = 0, -9
    predicted = sigmoid(logits) > (threshold or 0.5)
    expected_metrics = decision_metrics(actual, predicted, average="macro") | {
        "roc_auc": sklearn_metrics.roc_auc_score(actual[:, :3], logits[:, :3]),
        "confusion_matrix": sklearn_metrics.multilabel_confusion_matrix(actual, predicted),
    }
    check(expected_metrics, labels(0.3, 0.3, 0.3, 0.1), logits, actual, threshold)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (2, 3)])
def test_regression_metrics(shape, random):
    spreads = random.uniform(0.5, 3, shape)
    expected = (1000 + spreads * random.standard_normal((30, *shape))).astype(np.float32)
    outputs = expected + random.standard_normal(expected.shape, np.float32)
    pair = [7 * each.reshape(30, -1).astype(np.float64) + 100 for each in (expected, outputs)]
    expected_metrics = {
        "r2": sklearn_metrics.r2_score(*pair),
        "rmse": math.sqrt(sklearn_metrics.mean_squared_error(*pair)),
        "mae": sklearn_metrics.mean_absolute_error(*pair),
    }
    check(expected_metrics, number(*shape), outputs, expected)


def test_r2_leaves_out_targets_that_do_not_vary(random):
    outputs, expected = random.standard_normal((2, 30, 2))
    expected[:, 0] = 0.1
    check({"r2": math.nan}, number(1), outputs[:, :1], expected[:, :1])
    check(
        {"r2": sklearn_metrics.r2_score(expected[:, 1], outputs[:, 1])},
        number(2),
        outputs,
        expected,
    )


@pytest.mark.filterwarnings("error")
def test_metrics_of_non_finite_and_huge_outputs():
    logits, actual = np.full((3, 3), np.nan), np.arange(3)
    check({"top_2": 0, "roc_auc": math.nan, "perplexity": math.nan}, classes(3), logits, actual)
    check({"perplexity": math.inf}, classes(3), -1e4 * np.eye(3), actual)
    check({"rmse": math.inf}, number(3), 1e200 * np.eye(3), np.eye(3))


def test_accuracy_is_nan_with_no_rows():
    assert math.isnan(MetricTotals(classes(3), ["accuracy"]).result()["accuracy"])


def test_a_large_vocabulary_takes_little_memory(random):
    logits = random.standard_normal((32, 8, 10_000), np.float32)
    totals = MetricTotals(classes(10_000, shape=(8,)), ["accuracy", "top_5", "f1", "perplexity"])
    tracemalloc.start()
    for _ in range(3):
        totals.add(logits, logits.argmax(axis=-1))
    found, (_, peak) = totals.result(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found["accuracy"] == found["top_5"] == found["f1"] == 1
    assert peak < logits.nbytes


def test_baselines_predict_the_training_rows():
    probabilities = 0.2, 0.7, 0.1
    assert softmax(classes(3, frequencies=probabilities).baseline_outputs(3)) == pytest.approx(
        probabilities
    )
    assert sigmoid(classes(2, frequencies=(0.8, 0.2)).baseline_outputs(1)) == pytest.approx([0.2])
    assert sigmoid(labels(0.9, 0.3).baseline_outputs(2)) == pytest.approx([0.9, 0.3])
    assert number(2).baseline_outputs(2).tolist() == [0, 0]


def test_default_metrics():
    assert classes(3).default_metrics == ("accuracy",)
    assert classes(3, shape=(16,)).default_metrics == ("accuracy", "perplexity")
    assert classes(3, shape=(3,), dense=True).default_metrics == ("accuracy",)
    assert classes(3, shape=(8, 8)).default_metrics == ("iou", "accuracy")
    assert labels(0.5, 0.5).default_metrics == ("accuracy", "f1")
    assert number().default_metrics == ("rmse", "mae", "r2")


def test_metric_names_directions_and_target_kinds():
    lower, higher = ["loss", "rmse", "mae", "perplexity"], ["top_3", "accuracy", "roc_auc", "r2"]
    assert [*map(is_higher_better, lower + higher)] == [False] * 4 + [True] * 4
    assert is_higher_better("confusion_matrix") is None
    assert find_metric("top_12").tasks == ("classification",)
    assert not any(map(find_metric, ["top_0", "top_", "top_2x", "top_k", "top_2_accuracy", "f_1"]))
    with pytest.raises(ValueError, match="`f1` is no metric"):
        MetricTotals(number(), ["mae", "f1"])
