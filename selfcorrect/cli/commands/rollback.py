"""Go back to the corrector that a run served before.

No newer corrector is served until you lift the rollback. You can do this while the run trains, and
a gateway that serves the run follows by itself.
"""

from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_run


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--lift",
        action="store_true",
        help="End the rollback. The latest corrector is served again if it is better.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.provenance.bundle import read_settings
    from sc_storage.run.serving import lift_rollback, roll_back
    from sc_storage.sharing import share

    if arguments.lift:
        print(f"The rollback is lifted. The run serves {_named(lift_rollback(arguments.run))}.")
    else:
        before, now = roll_back(arguments.run)
        print(f"Rolled back from iteration {before} to {_named(now)}.")
        print("Nothing is promoted until you run this command with --lift.")
    share(arguments.run, read_settings(arguments.run))


def _named(iteration: int) -> str:
    return f"iteration {iteration}" if iteration else "no corrector"
