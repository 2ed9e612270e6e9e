"""Whether kills under load, and a full disk, lose anything that the gateway acknowledged.

python benchmarks/gateway_faults.py [--kills 20] [--small-disk FOLDER]

Each client asks, and then gives a verdict on the answer. At the end, the log is read as training
reads it. FOLDER is on a file system of some megabytes, which this fills up for a while:
mount -t tmpfs -o size=32m tmpfs FOLDER
"""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from gateway import CLIENTS, HEADERS, our_gateway, start_upstream

from sc_core.data.sources import read_lines, source_files
from sc_core.problems.verdicts import read_verdicts
from sc_core.settings.file import load_settings

UPSTREAM_SECONDS = 0.05
#: A kill comes at a random time in this range of seconds after the load begins.
KILL_AFTER = (1.0, 3.0)
#: How long the disk has room, is full, and has room again.
PHASE_SECONDS = 3.0
MOST_DISK_BYTES = 100 << 20


@dataclass
class Heard:
    """What the clients were told."""

    answers: set[str] = field(default_factory=set)
    verdicts: set[str] = field(default_factory=set)
    statuses: Counter[str] = field(default_factory=Counter)


async def client(session: aiohttp.ClientSession, url: str, heard: Heard) -> None:
    request = {"model": "m", "messages": [{"role": "user", "content": "Tell me of a cat."}]}
    with suppress(aiohttp.ClientError):  # The kill.
        while True:
            async with session.post(f"{url}/v1/chat/completions", json=request) as reply:
                await reply.read()
            heard.statuses[f"answer {reply.status}"] += 1
            heard.answers.add(row_id := reply.headers["x-selfcorrect-id"])
            verdict = {"id": row_id, "verdict": "accept"}
            async with session.post(f"{url}/v1/verdicts", json=verdict) as reply:
                heard.statuses[f"verdict {reply.status}"] += 1
                if reply.status == 202:
                    heard.verdicts.add(row_id)


async def until_killed(
    upstream: str, folder: Path, log: Path, heard: Heard, meanwhile: Awaitable[None]
) -> None:
    with our_gateway(upstream, folder, log) as server:
        async with aiohttp.ClientSession(headers=HEADERS) as session, asyncio.TaskGroup() as group:
            for _ in range(CLIENTS):
                group.create_task(client(session, server.url, heard))
            await meanwhile
            server.process.kill()


async def fill_for_a_while(disk: Path) -> None:
    await asyncio.sleep(PHASE_SECONDS)
    with tempfile.TemporaryFile(dir=disk, buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(4096))
        await asyncio.sleep(PHASE_SECONDS)
    await asyncio.sleep(PHASE_SECONDS)


def report(name: str, folder: Path, log: Path, heard: Heard) -> None:
    files = [read_lines(path) for path in source_files(log)]
    rows = {fields["id"] for lines in files for _, fields in lines.records}
    settings = load_settings(folder / "settings.toml", [f"problem.train={log}"])
    verdicts = {verdict.id for verdict in read_verdicts(settings)}
    losses = {
        "accepted_verdicts_lost": len(heard.verdicts - verdicts),
        "accepted_verdicts_without_their_row": len(heard.verdicts - rows),
        "answers_not_logged": len(heard.answers - rows),
        "bad_lines": sum(len(lines.faults) for lines in files),
        "torn_last_lines": sum(lines.torn for lines in files),
    }
    print(f"{name}: {json.dumps(dict(heard.statuses) | losses)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    disk = options.small_disk
    if disk and shutil.disk_usage(disk).total > MOST_DISK_BYTES:
        parser.error(
            f"{disk} is on a disk of over {MOST_DISK_BYTES:,} bytes, which would be filled"
        )
    upstream, rng = start_upstream(UPSTREAM_SECONDS).url, random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder, heard = Path(name), Heard()
        for _ in range(options.kills):
            pause = asyncio.sleep(rng.uniform(*KILL_AFTER))
            asyncio.run(until_killed(upstream, folder, folder / "log", heard, pause))
        if options.kills:
            report(f"{options.kills} kills", folder, folder / "log", heard)
        if disk:
            with tempfile.TemporaryDirectory(dir=disk) as log:
                heard = Heard()
                asyncio.run(
                    until_killed(upstream, folder, Path(log), heard, fill_for_a_while(disk))
                )
                report("a full disk", folder, Path(log), heard)


if __name__ == "__main__":
    main()
