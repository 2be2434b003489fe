"""A job is held to its own pace. The lines are written by hand, in the manner of each trainer."""

import pytest

from seatrial.cli.reports import text
from tests.unit.job_cluster import outcome, said, serving, stamp

TRAINING, UNSURE = ("pass", "training", []), ("inconclusive", "running", [])
STALLED, SILENT = ("fail", "stuck", ["job.stalled"]), ("inconclusive", "running", ["job.silent"])
MAY_HAVE_STALLED = ("inconclusive", "running", ["job.stalled"])
STEP = "epoch 0 step # loss 0.5"
# By trainer: a step, the lines with which a long pause begins, and the line that ends it.
TRAINERS = {
    "transformers": (
        "{'loss': 0.5, 'grad_norm': 1.2, 'epoch': 0.#}",
        ["Saving model checkpoint to out/checkpoint-7", "Model weights saved in out/checkpoint-7/model.safetensors"],
        None,
    ),
    "transformers' evaluation": (
        "{'loss': 0.5, 'epoch': 0.#}",
        ["***** Running Evaluation *****", "  Num examples = 5000", "  Batch size = 8"],
        "{'eval_loss': 0.4, 'eval_runtime': 3.1}",
    ),
    "lightning": ("Epoch 0: 1%| | #/6000 [00:09<13:00, 5.00it/s]", ["Validation: |  | 0/? [00:00<?, ?it/s]"], None),
    "megatron": (
        " iteration #/ 9000 | consumed samples: 64 | lm loss: 5.1E+00 |",
        ["saving checkpoint at iteration 7 to /ckpt in torch_dist format"],
        "  successfully saved checkpoint from iteration 7 to /ckpt",
    ),
    "deepspeed": (
        "[INFO] [Rank 0] step=#, skipped=0, lr=[0.001]",
        ["[Torch] Checkpoint global_step7 is about to be saved!", "[Torch] Saving /ckpt/states.pt..."],
        "[Torch] Checkpoint global_step7 is ready now!",
    ),
    "torchtitan": (
        "[titan] step: #  loss: 7.1  tps: 5,100",
        ["[titan] Saving the checkpoint."],
        "[titan] Finished saving the checkpoint in 2.10 seconds.",
    ),
    "keras": ("#/900 - 3s - 20ms/step - loss: 0.5", ["Epoch 1: saving model to best.keras"], None),
    "timm": ("Train: 0 [ #/1251]  Loss: 6.9 (6.9)", ["Test: [   0/48]  Time: 1.2  Loss: 6.8 (6.8)"], None),
    "mmengine": ("Epoch(train) [1][#/900]  lr: 0.01  loss: 0.5", ["INFO - Saving checkpoint at 1 epochs"], None),
    "composer": ("[batch=#/900]: Train loss/train/total: 0.5", ["[Eval batch=1/80] Eval on eval data"], None),
    "a compiler": (STEP, ["Recompiling function forward in model.py:80"], "Compilation took 3 s"),
    "a download": (STEP, ["Downloading shard-0042.tar"], "Download complete"),
}


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


def run(line=STEP, first=1, count=40, every=1):
    return [each for number in range(first, first + count) for each in (every, line.replace("#", str(number)))]


def timed(*script):
    """A log from lines and, between them, the seconds that pass. It ends now."""
    ago, lines = sum(each for each in script if not isinstance(each, str)), []
    for each in script:
        if isinstance(each, str):
            lines.append(f"{stamp(ago)} {each}\n")
        else:
            ago -= each
    return "".join(lines)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([*run(), 40], TRAINING),
        ([*run(), 70], MAY_HAVE_STALLED),
        ([*run(count=6, every=0.2), 70], MAY_HAVE_STALLED),
        ([*run(every=30), 80], TRAINING),
        ([*run(every=30), 400], UNSURE),
        ([*run(every=30), 700], STALLED),
        ([*run(), 100, *run(first=41, count=900), 250], TRAINING),  # it has paused before, too long ago for a tail
        ([*run(), 100, *run(first=41, count=900), 350], STALLED),
        (["step 0 loss 0.5", 900, *run(), 70], MAY_HAVE_STALLED),  # only its first step was slow
        ([*run(every=0.0001), 200], UNSURE),  # one burst of a buffered output
        ([*run(first=461), 200], UNSURE),  # it may save at step 500
        ([*run("batch #/40 loss 0.5"), 200], UNSURE),  # or at the end of its epoch
        ([*run("batch #/40 loss 0.5"), 400], STALLED),
        ([*run(), 60, "still at it", 20], UNSURE),
        ([*run("step # loss 0.5, loading 0.1 s"), 70], MAY_HAVE_STALLED),
    ],
)
def test_silence_is_held_against_the_pace(cluster, script, expected):
    cluster.start(timed(*script), [])
    assert outcome(cluster.why()) == expected


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_pause_that_is_announced_is_healthy_until_it_is_over(cluster, trainer):
    step, beginning, end = TRAINERS[trainer]
    cluster.start(timed(*run(step), *beginning, 1200), [], limits={"nvidia.com/gpu": 1})
    assert outcome(cluster.why()) == UNSURE
    cluster.logs["mnist-master-0"] = timed(*run(step), *filter(None, [*beginning, end]), 100 if end else 2000)
    assert outcome(cluster.why()) == (MAY_HAVE_STALLED if end else STALLED)


@pytest.mark.parametrize(("seconds", "expected"), [(200, TRAINING), (400, STALLED)])
def test_a_checkpoint_is_held_against_the_last_one(cluster, seconds, expected):
    saved = ["Saving a checkpoint at step 40", 100, "Saved it"]
    cluster.start(timed(*run(), *saved, *run(first=41), "Saving a checkpoint at step 80", seconds), [])
    assert outcome(cluster.why()) == expected


def test_a_slow_checkpoint_excuses_no_other_silence(cluster):
    cluster.start(timed(*run(), "Saving a checkpoint", 100, *run(first=41), 70), [])
    assert outcome(cluster.why()) == MAY_HAVE_STALLED


def test_a_barrier_that_only_rank_0_enters(cluster):
    cluster.start(timed(*run(count=15), "Saving checkpoint to /tmp/ckpt-15", 320), timed(*run(count=15), 320))
    report = cluster.why()
    assert outcome(report) == STALLED
    assert "mnist-master-0 last said, 5 min ago: Saving checkpoint" in said(report)
    assert "mnist-worker-0 last said, 5 min ago: epoch 0 step 15" in said(report)
    assert "not only rank 0" in said(report)


def test_an_unsure_answer_names_the_command_that_would_settle_it(cluster):
    cluster.start(timed(*run(), "Saving a checkpoint", 100), [])
    *lines, closing = text.render(cluster.why()).splitlines()
    assert any("it says that it is saving" in line for line in lines)
    assert "To find out, run: seatrial why " in closing
    assert closing.endswith("pytorchjob/mnist -n vision --probe")


@pytest.mark.parametrize(
    ("line", "seconds", "expected"),
    [("starting", 100, UNSURE), ("starting", 140, SILENT), ("Loading the data", 400, UNSURE)],
)
def test_silence_before_the_first_step(cluster, line, seconds, expected):
    cluster.start(timed(line, seconds), [])
    for pod in cluster.lists["/api/v1/pods"]:
        pod["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": stamp(seconds)}}
    assert outcome(cluster.why()) == expected


@pytest.mark.parametrize(
    ("then", "expected"), [([], ("fail", "stuck", ["job.retries-for-ever"])), (run(count=5), TRAINING)]
)
def test_a_download_that_fails_and_is_tried_for_ever(cluster, then, expected):
    cluster.start(timed(*run("hub.example timed out, retrying (#)", count=8, every=10), *then), [])
    assert outcome(cluster.why()) == expected


def test_a_program_that_has_ended_before_an_endless_sleep(cluster):
    cluster.start(timed(*run(), "Training finished", 400), [], command=["sh", "-c", "python train.py; sleep infinity"])
    report = cluster.why()
    assert outcome(report) == STALLED
    assert "Remove the sleep" in said(report)


@pytest.mark.parametrize(("address", "is_doubted"), [("$(find-head)", True), ("trainer-0.trainer", False)])
def test_a_silent_launcher_whose_address_only_the_pod_knows(cluster, address, is_doubted):
    launch = f"torchrun --nnodes=2 --node-rank=$JOB_COMPLETION_INDEX --master-addr={address} train.py"
    cluster.start_plain("trainer", [], [], command=["sh", "-c", launch])
    for pod in cluster.lists["/api/v1/pods"]:
        pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = stamp(200)
    assert ("may never have met" in said(cluster.why("trainer"))) == is_doubted
