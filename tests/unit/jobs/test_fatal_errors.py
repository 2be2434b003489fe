"""Which error ended a rank, whatever launched it and whatever else its log holds."""

from itertools import chain

import pytest

from tests.unit.job_cluster import outcome, said, serving, stamp, steps
from tests.unit.jobs.crashed_jobs import (
    LOST,
    MASTER,
    TRAINS,
    WORKER,
    crash,
    end,
    mark_failed,
    start,
    torchrun_summary,
    traceback,
)

KEY = "KeyError: 'label'"
REAL = f"{KEY} (at train.py:6)"
FULL = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
DURING = "During handling of the above exception, another exception occurred:"
CAUSED = "The above exception was the direct cause of the following exception:"
MPIRUN = ["-" * 70, "Primary job  terminated normally, but 1 process returned", "a non-zero exit code.", "-" * 70]
IN_WORKER = [
    "Traceback (most recent call last):",
    '  File "/app/data.py", line 31, in __getitem__',
    "    row[key]",
    KEY,
]
FRAMES = steps("frame ##: c10::Error + 0x4c", range(60))


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


def mixed(*logs):
    return list(chain.from_iterable(zip(*logs, strict=True)))


LOGS = {
    "alone": (traceback(KEY), REAL),
    "in a library": (traceback(KEY, inside="pandas/frame.py"), REAL),
    "torchrun": (traceback(KEY) + torchrun_summary(), REAL),
    "buffered output": (traceback(KEY) + TRAINS + torchrun_summary(), REAL),
    "mixed ranks": (mixed(traceback(KEY), traceback(KEY)) + torchrun_summary(), REAL),
    "mixed within a line": (traceback("KeyErrorKeyError: : 'label'") + torchrun_summary(), REAL),
    "a peer's error after it": (traceback(KEY) + traceback(LOST, line=9) + torchrun_summary(), REAL),
    "a peer's error before it": (
        mixed(traceback(LOST, prefix="[rank0]: ", line=9), traceback(KEY, prefix="[rank1]: ")) + torchrun_summary(),
        f"{KEY} (rank 1, at train.py:6)",
    ),
    "the rank that the launcher names": (
        [*traceback("OSError: x", prefix="[rank0]: "), *traceback(KEY, prefix="[rank3]: "), *torchrun_summary(rank=3)],
        f"{KEY} (rank 3",
    ),
    "beyond the last 400 lines": (
        [*traceback(KEY, prefix="[rank7]: "), *(traceback(LOST, prefix="[rank0]: ") + FRAMES) * 8, *torchrun_summary()],
        f"{KEY} (rank 7",
    ),
    "mpirun": (traceback(KEY, prefix="[1,2]<stderr>:") + MPIRUN, f"{KEY} (rank 2, at train.py:6)"),
    "deepspeed": (
        [*traceback(KEY, prefix="w-1: "), "w-1: [ERROR] [launch.py:325] ['python'] exits with return code = 1"],
        REAL,
    ),
    "accelerate": (
        traceback(KEY)
        + traceback("subprocess.CalledProcessError: Command '['python']' returned non-zero exit status 1."),
        REAL,
    ),
    "ray": (traceback(KEY, prefix="(RayTrainWorker pid=71) "), REAL),
    "spawn": (
        [*traceback("torch.multiprocessing.spawn.ProcessRaisedException:"), "-- Process 1 terminated:", *IN_WORKER],
        f"{KEY} (at data.py:31)",
    ),
    "data loader": (
        [
            *traceback("KeyError: Caught KeyError in DataLoader worker process 0."),
            f"Original {IN_WORKER[0]}",
            *IN_WORKER[1:],
        ],
        f"{KEY} (at data.py:31)",
    ),
    "lightning": ([*traceback(KEY), "[rank: 1] Child process with PID 8 terminated with code 1. Forcefully"], REAL),
    "a chain": ([*traceback("ValueError: no", line=2), CAUSED, *traceback(KEY)], REAL),
    "a lost peer in its clean-up": ([*traceback(KEY), DURING, *traceback(LOST, line=9)], REAL),
    "an error at shutdown": ([*traceback(KEY), "Exception ignored in: <function x>", *traceback("OSError: no")], REAL),
    "handled long before": ([*traceback(FULL), *steps("step # loss 1", range(300)), *traceback(KEY)], REAL),
    "logged long before": ([FULL, *steps("file # is read", range(300)), *traceback(KEY), *torchrun_summary()], REAL),
    "a script that goes on": ([*traceback(KEY), "cp: cannot stat 'model.pt': No such file or directory"], REAL),
    "a name of any form": (traceback("queue.Empty"), "queue.Empty (at train.py:6)"),
    "a message on the next line": (traceback("RuntimeError:\n  shapes differ"), "RuntimeError: shapes differ"),
    "a statement of several lines": (traceback(f"    config.model\n    ^^^^^^^^^^^^\n    )\n{KEY}", source="f("), REAL),
    "a syntax error": (['  File "/app/train.py", line 3', "    x = (", "SyntaxError: bad"], "bad (at train.py:3)"),
    "a killed child": ([*traceback(FULL), *TRAINS, *torchrun_summary(-9)], "killed by SIGKILL"),
    "mpirun's killed child": (
        ["mpirun noticed that process rank 1 with PID 0 exited on signal 11"],
        "SIGSEGV (rank 1)",
    ),
    "a fault handler": (
        ["Fatal Python error: Segmentation fault", '  File "/app/train.py", line 4 in load', *torchrun_summary(-11)],
        "SIGSEGV (rank 0, at train.py:4)",
    ),
    "an abort": (["terminate called after throwing", "  what():  bad tensor", *torchrun_summary(-6)], "bad tensor"),
    "a message that names a batch": ([*TRAINS, "ERROR: 3 does not divide batch 64"], "does not divide"),
    "a pool of processes": ([*IN_WORKER, CAUSED, *traceback(KEY)], f"{KEY} (at data.py:31)"),
    "a logged error": (["ERROR the config has no model", *torchrun_summary(2)], "the config has no model"),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_summary_names_the_error(cluster, name):
    log, words = LOGS[name]
    finding = crash(cluster, log)
    assert (finding.id, finding.confidence) == ("job.rank-failed", "likely")
    assert words in finding.summary
    assert "its log" not in finding.fix


def test_a_job_that_trains_on_after_such_lines_is_healthy(cluster):
    start(cluster, *(log + steps("step # loss 0.5", range(40)) for log, _ in LOGS.values()))
    assert outcome(cluster.why()) == ("pass", "training", [])


def test_a_handled_error_does_not_make_a_peer_the_culprit(cluster):
    master, worker = start(cluster, [*traceback(FULL), *TRAINS, *traceback(LOST), *torchrun_summary()], traceback(KEY))
    end(master, ago=1)
    end(worker)
    assert cluster.why().findings[0].summary.startswith(f"{WORKER} failed first: {REAL}")


def test_the_first_error_counts_though_its_launcher_exits_last(cluster):
    first = "".join(f"{stamp(20)} {line}\n" for line in traceback(KEY))
    second = "".join(f"{stamp(15)} {line}\n" for line in traceback("EOFError: no more"))
    master, worker = start(cluster, first, second)
    end(master, ago=1)
    end(worker, ago=14)
    assert cluster.why().findings[0].summary.startswith(f"{MASTER} failed first: {REAL}")


def test_a_refused_connection_yields_to_the_error_of_a_rank_that_restarts(cluster):
    master, worker = start(cluster, traceback(KEY), traceback("ConnectionRefusedError: [Errno 111] Connection refused"))
    end(master)
    end(worker, ago=30)
    assert REAL in cluster.why().findings[0].summary


def test_a_server_that_hangs_up_is_no_peer(cluster):
    log = traceback("ConnectionResetError: [Errno 104] Connection reset by peer", inside="urllib3/response.py")
    assert crash(cluster, log).id == "job.rank-failed"


def test_a_launcher_that_was_told_to_stop(cluster):
    finding = crash(cluster, traceback("torch.distributed.api.SignalException: Process 1 got signal: 15"))
    assert (finding.id, finding.summary) == ("job.peer-missing", f"{MASTER} was told to stop.")


def test_a_last_line_that_may_be_the_error(cluster):
    assert "Its last line is: 3 ranks cannot share" in crash(cluster, [*TRAINS, "3 ranks cannot share 64 rows"]).summary


def test_an_exit_code_alone_is_no_certain_cause(cluster):
    finding = crash(cluster, TRAINS, exit_code=3)
    assert (finding.summary, finding.confidence) == (f"{MASTER} failed, with exit code 3.", "likely")


def test_the_termination_message_stands_in_for_a_log_that_is_gone(cluster):
    assert REAL in crash(cluster, [], ending={"message": "\n".join(traceback(KEY))}).summary


@pytest.mark.parametrize(("restarts", "findings"), [(1, []), (4, ["job.rank-failed"])])
def test_a_crash_loop_that_trains_for_a_while_each_time(cluster, restarts, findings):
    (pod,) = start(cluster, TRAINS)
    past = {"exitCode": 1, "reason": "Error", "startedAt": stamp(90), "finishedAt": stamp(30)}
    state = {"state": {"running": {"startedAt": stamp(20)}}, "lastState": {"terminated": past}}
    pod["status"]["containerStatuses"][0] |= state | {"restartCount": restarts}
    assert outcome(cluster.why())[2] == findings


@pytest.mark.parametrize(
    ("error", "has_peer_ended", "words"),
    [
        (LOST, True, f"{WORKER} had exited with 0"),
        ("RuntimeError: Timed out waiting 30000ms for recv operation", False, "did not come to that collective"),
        (
            "DistStoreError: Timed out after 31 seconds waiting for clients. 2/4 clients joined.",
            False,
            "Only 2 of the 4",
        ),
    ],
)
def test_how_a_peer_was_lost(cluster, error, has_peer_ended, words):
    master, worker = start(cluster, traceback(error), ["evaluating"])
    end(master)
    if has_peer_ended:
        end(worker, 0)
        worker["status"]["phase"] = "Succeeded"
    finding = cluster.why().findings[0]
    assert finding.id == "job.peer-missing"
    assert words in finding.summary


@pytest.mark.parametrize(("has_ended", "findings"), [(False, [("job.rank-failed", "warning")]), (True, [])])
def test_a_sidecar_that_fails_beside_a_rank_that_trains(cluster, has_ended, findings):
    pod, _ = start(cluster, TRAINS, TRAINS)
    pod["spec"]["initContainers"] = [{"name": "shipper", "image": "shipper", "restartPolicy": "Always"}]
    ending = {"exitCode": 137, "reason": "Error", "startedAt": stamp(9), "finishedAt": stamp(0)}
    if has_ended:
        end(pod, 0)
        pod["status"]["phase"] = "Succeeded"
    pod["status"]["initContainerStatuses"] = [{"name": "shipper", "state": {"terminated": ending}}]
    assert [(each.id, each.severity) for each in cluster.why().findings] == findings


def test_an_init_container_is_named(cluster):
    (pod,) = start(cluster, ["curl: (22) The requested URL returned error: 404"])
    pod["spec"]["initContainers"] = [{"name": "fetch", "image": "curl"}]
    ending = {"exitCode": 22, "reason": "Error", "startedAt": stamp(9), "finishedAt": stamp(0)}
    pod["status"] = {"phase": "Failed", "initContainerStatuses": [{"name": "fetch", "state": {"terminated": ending}}]}
    mark_failed(cluster, reason="BackoffLimitExceeded")
    assert f"The init container fetch of {MASTER} failed: curl: (22)" in said(cluster.why())
    assert "used up its backoffLimit" in said(cluster.why())


THREAD = ["Exception in thread Thread-1:", IN_WORKER[0], '  File "/usr/lib/python3.12/threading.py", line 9, in run']
THREAD += ["    self.run()", *IN_WORKER[1:]]


@pytest.mark.parametrize("lines", [THREAD, traceback(KEY)])
@pytest.mark.parametrize(("ago", "findings"), [(80, ["job.crash-hidden"]), (5, [])])
def test_a_process_that_hangs_after_an_exception(cluster, lines, ago, findings):
    start(cluster, "".join(f"{stamp(ago)} {line}\n" for line in TRAINS + lines))
    report = cluster.why()
    assert outcome(report)[2] == findings
    assert all(KEY in finding.summary for finding in report.findings)


CHILD = ["Process Process-1:", IN_WORKER[0], '  File "/usr/lib/python3.12/multiprocessing/process.py", line 9, in run']
CHILD += ["    self.run()", *IN_WORKER[1:]]


@pytest.mark.parametrize("helper", [THREAD, CHILD])
@pytest.mark.parametrize(("later_steps", "is_blamed"), [(3, True), (12, False)])
def test_a_trainer_that_runs_out_of_batches_after_its_loader_died(cluster, helper, later_steps, is_blamed):
    later = [f"{stamp(100 + 4 * (later_steps - step))} step {50 + step} loss 0.5" for step in range(later_steps)]
    earlier = [f"{stamp(101 + 4 * later_steps)} {line}" for line in TRAINS + helper]
    start(cluster, "\n".join(earlier + later) + "\n")
    assert any(KEY in finding.summary for finding in cluster.why().findings) == is_blamed


ENDS = {
    "job.gpu-broken": ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "platform", "can help"),
    "job.driver-too-old": ("RuntimeError: The NVIDIA driver on your system is too old", "platform", "cannot help"),
    "job.driver-broken": ("RuntimeError: Error 802: system not yet initialized", "platform", "can help"),
    "job.gpu-architecture": ("RuntimeError: CUDA error: no kernel image is available", "job", "cannot help"),
    "job.cuda-assert": ("RuntimeError: CUDA error: device-side assert triggered", "job", "cannot help"),
    "job.cuda-fault": ("RuntimeError: CUDA error: an illegal memory access was encountered", "job", "Retry once"),
    "job.memory-not-locked": (
        "torch.distributed.DistBackendError: NCCL error\nCall to ibv_reg_mr failed with error Cannot allocate memory",
        "platform",
        "cannot help",
    ),
    "job.infiniband-fails": (
        "torch.distributed.DistBackendError: NCCL error: remote process exited\nNET/IB : Got completion with error 12",
        "platform",
        "can help",
    ),
    "job.storage-fails": ("OSError: [Errno 116] Stale file handle", "platform", "can help"),
}


@pytest.mark.parametrize("id", ENDS)
def test_a_common_end_has_its_owner_and_says_whether_to_retry(cluster, id):
    error, owner, retry = ENDS[id]
    finding = crash(cluster, traceback(error, prefix="[rank0]: ") + torchrun_summary())
    assert (finding.id, finding.owner) == (id, owner)
    assert retry in finding.fix


@pytest.mark.parametrize("id", ENDS)
def test_a_common_end_that_was_survived(cluster, id):
    assert REAL in crash(cluster, [*traceback(ENDS[id][0]), *TRAINS, *traceback(KEY)]).summary


def test_a_link_also_fails_when_the_peer_has_crashed(cluster):
    master, worker = start(cluster, traceback(ENDS["job.infiniband-fails"][0]), traceback(KEY))
    end(master, ago=5)
    end(worker)
    assert outcome(cluster.why())[2] == ["job.rank-failed"]
