"""A run interrupted at any point resumes to the same result, or says why it cannot."""

import itertools
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.evaluation.scoring import Scorer
from netcli.training import saver
from netcli.training.loop import Loop
from netcli.training.trainer import Trainer
from tests.reliability.support import assert_same_run, files_of
from tests.support import config_file, epochs, netcli, netcli_json, saved_arrays

TABLE = """
data: {train: rows.csv, target: y, validation: 0.25}
model: [dense: 8, batch_norm, relu, dropout: 0.3, head]
train: {epochs: 6, batch_size: 8, optimizer: {adam: 0.05}}
"""
KINDS = {
    "a schedule": (TABLE, "train.schedule=cosine", "train.warmup=3"),
    "a plateau": (TABLE, "train.schedule={reduce_on_plateau: 0}", "train.ema=0.8"),
    "early stopping": (TABLE, "train.early_stopping=2", "train.epochs=50"),
    "no validation": (TABLE, "data.validation=0", "train.schedule={reduce_on_plateau: 0}"),
    "accumulation": (TABLE, "train.accumulate=2", "train.batch_size=4", "train.steps=14"),
    "phases": (
        TABLE,
        "train.phases=[{updates: dense_1, loss: mse, repeat: 2}, {updates: head_1, loss: mae}]",
    ),
    "a text": (
        """
        data: {train: text.txt, context: 6}
        model: [embedding: 4, gru: {units: 4, sequence: true}, head]
        train: {epochs: 4, batch_size: 16, sparse_embeddings: true}
        """,
    ),
}


@pytest.fixture(autouse=True)
def data(in_an_empty_folder):
    rows = np.random.default_rng(0).normal(size=(40, 3)).round(3)
    np.savetxt("rows.csv", rows, "%g", ",", header="a,b,y", comments="")
    Path("text.txt").write_text("the quick brown fox jumps over the lazy dog\n" * 10)


def train(out, *settings, text=TABLE, flags=(), status=0):
    sets = itertools.chain.from_iterable(("--set", each) for each in settings)
    flags = [*flags, *(["--out", out] if out else [])]
    return netcli("train", config_file(text), "--device=reference", *sets, *flags, status=status)


def resume(out, *settings, **options):
    return train(out, *settings, flags=["--resume"], **options)


def stopped(out, *settings, after, text=TABLE, flags=()):
    """Train, and send Ctrl-C during step number `after`."""
    run, taken = Trainer.run, itertools.count(1)

    def one_step(trainer, steps):
        if next(taken) == after:
            signal.raise_signal(signal.SIGINT)
        return run(trainer, 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "run", one_step)
        return train(out, *settings, text=text, flags=flags, status=130)


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeatedly_interrupted_run_matches_an_uninterrupted_one(kind):
    text, *settings = KINDS[kind]
    train("whole", *settings, text=text)
    for step, more in [(1, 1), (4, 3), (6, 2), (9, 3)]:
        stopped("run", *settings, after=more, text=text, flags=["--resume"])
        assert Checkpoint.read(Path("run/last.npz")).step == step
    resume("run", *settings, text=text)
    assert_same_run("run", "whole")


def test_a_run_interrupted_during_validation_resumes_exactly(monkeypatch):
    train("whole", "train.schedule=cosine")
    measure, calls = Scorer.measure, itertools.count(1)

    def interrupted(*arguments):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return measure(*arguments)

    monkeypatch.setattr(Scorer, "measure", interrupted)
    train("run", "train.schedule=cosine", status=130)
    assert (len(epochs("run")), Checkpoint.read(Path("run/last.npz")).step) == (2, 12)
    resume("run", "train.schedule=cosine")
    assert_same_run("run", "whole")


def test_a_long_epoch_is_saved_mid_epoch(monkeypatch):
    def crashing(trainer, steps, run=Trainer.run):
        if trainer.steps_done == 3:
            raise MemoryError
        return run(trainer, 1)

    monkeypatch.setattr(saver, "MAX_UNSAVED_SECONDS", 0)
    monkeypatch.setattr(Trainer, "run", crashing)
    train("run", status=2)
    saved = Checkpoint.read(Path("run/last.npz"))
    assert (saved.step, saved.epoch) == (3, 0)
    assert "has no best.npz" in netcli("eval", "run", status=2).stderr


def test_the_best_epoch_is_kept_when_resumed_epochs_are_worse():
    train("run", "train.epochs=10")
    losses = [row["validation_loss"] for row in epochs("run")]
    best = saved_arrays("run/best.npz")
    printed = resume("run", "train.epochs=12").stdout
    assert min(row["validation_loss"] for row in epochs("run")[10:]) > min(losses)
    assert f"at the best epoch, {np.argmin(losses) + 1}." in printed
    np.testing.assert_equal(saved_arrays("run/best.npz"), best)
    assert Checkpoint.read(Path("run/best.npz")).config.spec.train.epochs == 12


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("train.epochs=2", "train.epochs=6"),
        ("train.steps=10", "train.steps=23"),
        ("train.steps=10", "train.epochs=6"),
        ("train.early_stopping=1", "train.early_stopping=3"),
    ],
)
def test_a_finished_run_is_extended(first, then):
    plateau = "train.schedule={reduce_on_plateau: 0}"
    train("whole", plateau, then)
    train("run", plateau, first)
    assert len(epochs("run")) < len(epochs("whole"))
    resume("run", plateau, then)
    for name in ("config.yaml", "metrics.csv", "last.npz"):
        assert files_of("run")[name] == files_of("whole")[name]


def test_extending_a_run_with_a_schedule_warns():
    train("run", "train.schedule=cosine")
    assert "planned for 24 steps" in resume("run", "train.schedule=cosine", "train.epochs=8").stderr


@pytest.mark.parametrize("setting", ["train.epochs=3", "train.early_stopping=1"])
def test_resuming_a_finished_run_only_reports_it(setting):
    first, files = train("run", setting), files_of("run")
    again = resume("run", setting)
    assert f"has finished; raise `{setting.partition('=')[0]}`" in again.stderr
    assert (again.stdout, files_of("run")) == (first.stdout, files)


def test_folds_are_resumed_too():
    train("whole", flags=["--folds=3"])
    stopped("run", after=30, flags=["--folds=3"])
    assert not Path("run/fold_3").exists()
    train("run", flags=["--folds=3", "--resume"])
    assert_same_run("run", "whole")
    assert "already holds a fold_1" in resume("run", status=2).stderr


def test_without_a_folder_the_latest_run_is_resumed():
    assert "starts from the beginning" in resume(None, "train.epochs=1").stderr
    stopped(None, after=5)
    assert f"{Path('runs/config-2')}, from step 5 of 24, in epoch 2" in resume(None).stderr
    own = ["train", "runs/config/config.yaml", "--device=reference", "--resume"]
    assert netcli_json(*own, "--set", "train.epochs=2")["run"] == str(Path("runs/config"))
    assert [len(epochs(f"runs/{name}")) for name in ("config", "config-2")] == [2, 6]


def test_a_run_resumes_after_its_files_are_moved_renamed_or_resaved(monkeypatch):
    train("whole")
    stopped("run", after=9)
    Path("moved").mkdir()
    shutil.move("run", "moved")
    Path("moved/new.csv").write_text(
        "\ufeff" + Path("rows.csv").read_text(), "utf-8", newline="\r\n"
    )
    Path("rows.csv").unlink()
    monkeypatch.chdir("moved")
    resume("run", "data.train=new.csv")
    np.testing.assert_equal(saved_arrays("run/last.npz"), saved_arrays("../whole/last.npz"))


def test_a_run_resumes_after_its_warm_start_source_is_deleted():
    train("old")
    train("whole", "train.init_from=old", "train.freeze=dense_1")
    stopped("run", "train.init_from=old", "train.freeze=dense_1", after=6)
    shutil.rmtree("old")
    resume("run", "train.init_from=old", "train.freeze=dense_1")
    assert_same_run("run", "whole")


@pytest.mark.parametrize("tail", ["3,12,0.5,0.5,0.5\n", "3,1", "1"])
def test_metrics_that_are_ahead_of_the_checkpoint_are_written_again(tail):
    train("whole")
    stopped("run", after=9)
    with Path("run/metrics.csv").open("a") as file:
        file.write(tail)
    resume("run")
    assert_same_run("run", "whole")


def test_a_run_resumes_from_best_npz_if_last_npz_is_missing():
    train("whole")
    shutil.copytree("whole", "run")
    Path("run/last.npz").unlink()
    resume("run")
    assert_same_run("run", "whole")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("model.0.dense=9", "`model.0.dense.units` was `8`, and is now `9`"),
        ("model.2=tanh", "`model.2` was `relu`, and is now `tanh`"),
        ("model=[dense: 8, head]", "`model.1` was `batch_norm`, and is now `head`"),
        ("train.optimizer=sgd", "`train.optimizer` was `adam`, and is now `sgd`"),
        ("train.optimizer.adam=0.1", "`train.optimizer.adam.lr` was `0.05`, and is now `0.1`"),
        ("train.batch_size=4", "`train.batch_size` was `8`"),
        ("data.validation=0.5", "`data.validation` was `0.25`"),
        ("data.ignore=[a]", "`data.ignore.0` was not set, and is now `a`"),
        ("seed=1", "`seed` was `0`, and is now `1`"),
        ("train.epochs=1", "has taken 9 steps (2 epochs), and this asks for 4"),
    ],
)
def test_a_changed_config_is_refused(setting, words):
    stopped("run", after=9)
    before = files_of("run")
    assert words in resume("run", setting, status=2).stderr
    assert files_of("run") == before


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("rows.csv", "\n0.126,", "\n0.127,", "the train data in rows.csv has changed"),
        ("test.csv", "\n0.126,", "\n0.127,", "the test data in test.csv has changed"),
        ("*.csv", "a,b,y", "c,b,y", "the column `a` has become `c`"),
    ],
)
def test_changed_data_is_refused(file, old, new, words):
    shutil.copy("rows.csv", "test.csv")
    stopped("run", "data.test=test.csv", after=9)
    for path in Path().glob(file):
        path.write_text(path.read_text().replace(old, new))
    assert words in resume("run", "data.test=test.csv", status=2).stderr


def test_a_changed_image_that_a_table_lists_is_refused():
    for number in range(8):
        Image.new("L", (4, 4), 30 * number).save(f"{number}.png")
    Path("list.csv").write_text("path,y\n" + "".join(f"{n}.png,{n / 3}\n" for n in range(8)))
    text = "{data: {train: list.csv, target: y}, model: [flatten, head], train: {epochs: 1}}"
    train("run", text=text)
    Image.new("L", (4, 4), 1).save("3.png")
    assert "an image that is listed in list.csv" in resume("run", text=text, status=2).stderr


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: Path("run/best.npz").unlink(), f"{Path('run/best.npz')} is missing"),
        (lambda: Path("run/last.npz").write_bytes(b"PK\3\4"), "cut short"),
    ],
)
def test_a_damaged_run_is_refused_and_left_unchanged(damage, words):
    stopped("run", after=9)
    damage()
    before = files_of("run")
    assert words in resume("run", status=2).stderr
    assert files_of("run") == before


def test_a_users_own_config_is_never_overwritten():
    assert "already holds a config.yaml" in resume(".", status=2).stderr
    assert Path("config.yaml").read_text() == TABLE


def test_a_run_that_is_refused_leaves_no_folder():
    train(None, "data.target=absent", status=2)
    train("deep/er/run", "data.target=absent", status=2)
    assert not any(path.is_dir() for path in Path().iterdir())


@pytest.mark.parametrize("stops", [[2], [5], [9, 10], [13, 14, 17], [8]], ids=str)
@pytest.mark.parametrize("rate", [0.001, 0.3, 0.6])
def test_an_extended_run_has_the_same_best_epoch_as_an_uninterrupted_one(stops, rate):
    settings = [f"train.optimizer={{adam: {rate}}}"]
    train("straight", *settings, "train.steps=20")
    for steps in [*stops, 20]:
        resume("run", *settings, f"train.steps={steps}")
    assert_same_run("run", "straight")


def test_extending_a_run_discards_the_score_of_a_partial_epoch(monkeypatch):
    """Step 6 is the best of all, but a run of 12 steps is never scored there."""
    steps = {}

    def by_step(self, weights):
        step = steps.setdefault(weights["weights/head_1/weight"].tobytes(), self.trainer.steps_done)
        return {"loss": {4: 2.0, 6: 1.0}.get(step, 3.0)}

    monkeypatch.setattr(Loop, "_validate", by_step)
    train("straight", "train.steps=12")
    train("run", "train.steps=6")
    assert Checkpoint.read(Path("run/best.npz")).step == 6
    resume("run", "train.steps=12")
    assert Checkpoint.read(Path("run/best.npz")).step == 4
    assert_same_run("run", "straight")
