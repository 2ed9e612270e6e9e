"""Write a run's results as one HTML page that works offline."""

from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_run, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=whole_path,
        help="Write the page to this file. The default is report.html in the run's folder.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.base.private import open_private
    from selfcorrect.report.page import render_report

    page, out = render_report(arguments.run), arguments.out or arguments.run / "report.html"
    out.parent.mkdir(parents=True, exist_ok=True)
    with open_private(out) as file:
        file.write(page)
    print(out)
