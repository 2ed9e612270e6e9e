"""Write a run's corrector to a folder that you can ship.

The export holds the model, your checker and a model card, but none of the training rows.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from selfcorrect.cli.commands import add_run, advanced_options, path_or_url


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--out",
        metavar="DIR",
        type=path_or_url,
        help="Write the corrector to this new folder. It may also be s3://bucket/folder, or a "
        "repository on a model hub as hf://owner/name[@branch].",
    )

    add = advanced_options(parser).add_argument
    add(
        "--public",
        action="store_true",
        help="Let the repository on the model hub be public. It is private by default.",
    )
    add(
        "--pairs",
        metavar="FILE",
        type=path_or_url,
        help="Write the training pairs to this new JSON Lines file, on this machine or on S3. "
        "Each row has a prompt, a chosen text and a rejected one, as preference training "
        "needs.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.base.errors import SelfcorrectError
    from selfcorrect.api.hub import PREFIX, Repository
    from selfcorrect.export.folder import export_corrector, export_pairs
    from selfcorrect.export.uploading import (
        corrector_to_hub,
        corrector_to_storage,
        pairs_to_storage,
    )

    out, pairs = arguments.out, arguments.pairs
    if not (out or pairs):
        raise SelfcorrectError("Say what to export: --out DIR, --pairs FILE, or both.")
    if str(out).startswith(PREFIX):
        out = corrector_to_hub(arguments.run, Repository.at(out), arguments.public)
    elif arguments.public:
        raise SelfcorrectError(f"--public is for --out {PREFIX}owner/name. Leave it out.")
    elif isinstance(out, Path):
        export_corrector(arguments.run, out)
    elif out:
        corrector_to_storage(arguments.run, out)
    if out:
        print(out)
    if isinstance(pairs, Path):
        export_pairs(arguments.run, pairs)
    elif pairs:
        pairs_to_storage(arguments.run, pairs)
    if pairs:
        print(pairs)
