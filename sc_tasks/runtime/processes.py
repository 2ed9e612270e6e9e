"""Learning on several processes of one machine, through torch.distributed."""

import json
import logging
import os
from collections.abc import Callable

import torch
import torch.distributed as distributed
from torch.multiprocessing.spawn import (
    ProcessExitedException,
    ProcessRaisedException,
    start_processes,
)

from sc_core.base.errors import SelfcorrectError, TransientError, exit_as_error
from sc_core.models.loading.device import choose_placement
from sc_tasks.runtime import loaded
from sc_tasks.runtime.task import Stats, Work

Steps = Callable[[Work, bool], Stats]


def on_several_processes(steps: Steps, work: Work) -> Stats:
    compute = work.settings.compute
    count = compute.learn_processes
    kind = choose_placement(compute.device).device.type
    if kind != "cpu" and count > (gpus := torch.cuda.device_count() if kind == "cuda" else 1):
        raise SelfcorrectError(f"compute.learn_processes: there are only {gpus} GPUs. Lower it.")
    loaded.release()  # The first GPU must have room for its process's model.
    for name in ("rendezvous", "stats.json", "error.txt"):
        (work.scratch / name).unlink(missing_ok=True)
    group = start_processes(_member, (steps, work, kind), count, join=False, daemon=False)
    try:
        while not group.join():
            pass
    except (ProcessExitedException, ProcessRaisedException) as error:
        if (note := work.scratch / "error.txt").exists():
            raise SelfcorrectError(note.read_text()) from error
        last = str(error).strip().splitlines()[-1]
        raise TransientError(
            f"A learning process was lost ({last}). Run again to resume."
        ) from error
    finally:
        for process in group.processes:
            process.kill()
    return dict(json.loads((work.scratch / "stats.json").read_text()))


def _member(rank: int, steps: Steps, work: Work, kind: str) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("selfcorrect").setLevel(logging.INFO)
    compute = work.settings.compute
    threads = max(1, (compute.threads or os.cpu_count() or 1) // compute.learn_processes)
    device = f"cuda:{rank}" if kind == "cuda" else kind
    if kind == "cuda":
        torch.cuda.set_device(rank)
    placed = work.settings.replace("compute", device=device, threads=threads)
    distributed.init_process_group(
        "nccl" if kind == "cuda" else "gloo",
        store=distributed.FileStore(str(work.scratch / "rendezvous"), compute.learn_processes),
        rank=rank,
        world_size=compute.learn_processes,
    )
    try:
        with exit_as_error():
            stats = steps(work.with_settings(placed), rank == 0)
    except (SelfcorrectError, OSError) as error:
        (work.scratch / "error.txt").write_text(str(error))
        raise
    if rank == 0:
        (work.scratch / "stats.json").write_text(json.dumps(stats))
    distributed.destroy_process_group()
