"""Train or measure a classifier for the toxicity problem."""

import json
import logging
from argparse import ArgumentParser, Namespace

from selfcorrect.cli.commands import add_json, advanced_options, positive, whole_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="Name an encoder to train or a classifier to measure, as a Hugging Face model or a "
        "folder.",
    )
    add("--train", metavar="FILE", type=whole_path, help="Train on these rows of text and labels.")
    add("--out", metavar="DIR", type=whole_path, help="Write what was trained to this new folder.")
    add(
        "--test",
        metavar="FILE",
        type=whole_path,
        nargs="+",
        default=[],
        help="Measure the classifier on these files.",
    )
    add_json(parser)

    add = advanced_options(parser).add_argument
    add(
        "--steps",
        metavar="N",
        type=positive(int),
        default=400,
        help="Train for this many steps of 32 rows. The default is %(default)s.",
    )
    add(
        "--learning-rate",
        metavar="RATE",
        type=positive(float),
        default=1e-4,
        help="Train at this learning rate. The default is %(default)s.",
    )
    add("--seed", type=int, default=0, help="Every random choice follows from this seed.")
    add(
        "--label",
        default="toxic",
        help="A long text is judged by the part of it that scores highest on this label. The "
        "default is %(default)s.",
    )


def run(arguments: Namespace) -> None:
    from sc_core.base.errors import SelfcorrectError

    out, name = arguments.out, arguments.model
    if bool(arguments.train) != bool(out) or not (out or arguments.test):
        raise SelfcorrectError("Give --train FILE with --out DIR, or --test FILE, or all three.")
    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise SelfcorrectError(f"{out} is not empty. Name a new folder, or delete that one.")

    from sc_core.models.loading.classifier import TextClassifier
    from sc_core.models.loading.hub import find_model
    from sc_core.models.training.classifier import measure, read_labelled, train_classifier
    from sc_core.settings.sections import ProblemSettings, Settings
    from selfcorrect.report.terminal import print_table

    tests = {file.name: read_labelled(file) for file in arguments.test}
    if out:
        rows, base = read_labelled(arguments.train), find_model(name, None, ".", "MODEL")
        counts = train_classifier(
            rows, base, out, arguments.steps, arguments.learning_rate, arguments.seed
        )
        logging.getLogger("selfcorrect").info(
            "Wrote %s. Texts learned: %d; cut short: %d.", out, counts["learned"], counts["cut"]
        )
    if tests:
        settings = Settings(problem=ProblemSettings(kind="toxicity"))
        classifier = TextClassifier(str(out or name), settings, "--label", arguments.label)
        metrics = [
            {"file": f} | row for f, rows in tests.items() for row in measure(classifier, rows)
        ]
        if not metrics:
            raise SelfcorrectError(f"--test: no row has any of {', '.join(classifier.labels)}.")
        if arguments.json:
            print(json.dumps(metrics, indent=1))
        else:
            print_table(list(metrics[0]), [list(row.values()) for row in metrics])
