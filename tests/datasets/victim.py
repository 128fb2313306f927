"""Run as a program by test_crashes: records, and is killed or runs out of disk while it does."""

import errno
import itertools
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import numpy as np

from proctor.core.errors import ProctorError
from proctor.datasets.episode_writer import EpisodeWriter
from proctor.datasets.recorder import Recorder
from tests.datasets.recordings import SPEC, changed, frame_counts, stage

FILE_SYSTEM_EVENTS = {"open", "os.mkdir", "os.link", "os.rename", "os.remove", "os.rmdir"}
EXPLAINED = 2


def in_child(work, *arguments):
    """The exit code of `work`, or minus the signal that killed it."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        work(*arguments)
    except ProctorError as error:
        os._exit(EXPLAINED if "free space" in str(error) else 1)
    os._exit(0)


def commit_until(study, mishap, fatal_step):
    recorder, steps = Recorder(study / "episodes", SPEC), itertools.count()

    def interfere(event, arguments):
        if mishap == "full" and event == "open" and arguments[1] == "r":
            return  # A full disk can still be read.
        if event in FILE_SYSTEM_EVENTS and next(steps) >= fatal_step:
            if mishap == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if mishap == "torn":
        # The kernel cuts a write short, as it does on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(100 * 1.5**fatal_step),) * 2)
    else:
        sys.addaudithook(interfere)
    recorder.commit(study / "staged")


def at_each_step(study, mishap):
    """Leaves a copy of the study for each step at which a commit can be stopped."""
    # A rehearsal imports what a commit needs, so that each child does not.
    Recorder(study.with_name("rehearsal"), SPEC).commit(study / "staged")
    for fatal_step in itertools.count():
        copy = shutil.copytree(study, study.with_name(f"stopped-{fatal_step:03d}"))
        code = in_child(commit_until, copy, mishap, fatal_step)
        if code == 0:
            return
        assert code == (-signal.SIGKILL if mishap == "kill" else EXPLAINED), code


def record_within(folder, limit_bytes):
    """Noise does not compress, so FFmpeg has to write while frames are still arriving."""
    noise = np.random.default_rng(0).integers(0, 256, (40, 128, 128, 3), dtype=np.uint8)
    spec = changed(cameras={"top": {"width": 128, "height": 128}})
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    with EpisodeWriter(folder, spec) as writer:
        for tick, pixels in enumerate(noise):
            writer.add(frame_counts(tick, spec, top=pixels))
        writer.finish(attempt=0, trial="trial", instruction="Wait")


def stage_on_small_disks(parent):
    for limit_bytes in (0, 20, 100, 1000, *range(10_000, 700_000, 60_000)):
        print(limit_bytes, in_child(record_within, parent / str(limit_bytes), limit_bytes), flush=True)


def for_ever(study, first_attempt):
    """As the engine does: a staged episode that was not acknowledged is committed again."""
    recorder = Recorder(study / "episodes", SPEC)
    for attempt in itertools.count(int(first_attempt)):
        folder = study / f"staged-{attempt}"
        if not (folder / "episode.json").exists():
            stage(study, attempt)
        print(attempt, recorder.commit(folder).index, flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
