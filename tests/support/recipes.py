"""The code blocks and links of the docs, and a reader who does what a guide says."""

import contextlib
import io
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import httpx

from selfcorrect.review.session import Session
from support.gateway import serving
from support.project import ROOT, cli

DOCS = ROOT / "docs"
PAGES = ["../README.md", "../CHANGELOG.md"]
PAGES += sorted(str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
#: Commands of the guides that other tests run: those of the wheel, the gateway and the services.
RUN_ELSEWHERE = re.compile(r"venv|pip install|tutorial$|--upstream|prefect |selfcorrect deploy")


def page_text(page):
    return (DOCS / page).read_text(encoding="utf-8")


def blocks(page, language):
    found = BLOCK.findall(page_text(page))
    return [code for name, code in found if re.fullmatch(language, name)]


def block_with(page, words):
    (block,) = [block for block in blocks(page, r"\w+") if words in block]
    return block


def replaced(text, replacements):
    for placeholder, own in replacements.items():
        text = text.replace(placeholder, str(own))
    return text


def commands(page, replacements):
    """Every line of the page's shell blocks, as words, with placeholders filled in."""
    script = replaced("".join(blocks(page, "sh")), replacements)
    return [shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines()]


def table_rows(page, first_heading):
    """The cells of the one table whose first column has this heading."""
    pattern = rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)"
    (table,) = re.findall(pattern, page_text(page), re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


def links(page):
    """The targets of the page's relative links and images."""
    targets = re.findall(r"\]\(([^)\s]+)\)", BLOCK.sub("", page_text(page)))
    return [target for target in targets if "://" not in target]


def anchors(file):
    """The anchors that GitHub gives to the file's headings."""
    prose = BLOCK.sub("", file.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Reader(contextlib.ExitStack):
    """Does what a guide says, in the working folder.

    It runs `sh` blocks. It runs the `$` line of a `console` block, and expects the other lines in
    the output. It ignores `text` blocks. Any other block goes into the file that the words before
    it name, as in "Save this as `FILE`" or "Add this to `FILE`".
    """

    def __init__(self, replacements):
        super().__init__()
        self.replacements = dict(replacements)
        #: The latest output of each `selfcorrect` command, by its name.
        self.printed = {}
        self.gateway = None
        self._blocks_done = {}

    def follow(self, page, until=None):
        """Stops before a block that holds `until`. The next call for that page goes on there."""
        text = page_text(page)
        for block in list(BLOCK.finditer(text))[self._blocks_done.get(page, 0) :]:
            language, code = block.groups()
            if until and until in code:
                return
            introduction = text[: block.start()].rstrip().rpartition("\n\n")[2]
            self._do(language, replaced(code, self.replacements), " ".join(introduction.split()))
            self._blocks_done[page] = self._blocks_done.get(page, 0) + 1

    def _do(self, language, code, introduction):
        if language == "sh":
            for line in code.splitlines():
                if not RUN_ELSEWHERE.search(line):
                    self.run(line)
        elif language == "console":
            command, *shown = code.splitlines()
            printed = self.run(command.removeprefix("$ "))
            assert set(shown) <= set(printed.splitlines()), printed
        elif language != "text":
            named = re.search(r"(Save|Add) this [^`]*`(.+?)`", introduction)
            assert named, f"The guide does not say what to do with:\n{code}"
            verb, file = named.groups()
            with open(file, "w" if verb == "Save" else "a") as out:
                out.write(code)

    def run(self, line):
        """Returns what the command printed."""
        program, *words = shlex.split(line, comments=True)
        if program == "python":
            with contextlib.redirect_stdout(io.StringIO()) as out:
                runpy.run_path(words[0])
            return out.getvalue()
        if program == "curl":
            url, _, body = words
            return httpx.post(url, content=body).raise_for_status().text
        if program != "selfcorrect":
            return subprocess.check_output([program, *words], text=True)
        self.printed[words[0]] = self._selfcorrect(*words)
        return self.printed[words[0]]

    def _selfcorrect(self, command, *words):
        if command == "serve":
            self.gateway = self.enter_context(serving(*words))
            self.replacements["http://127.0.0.1:8000"] = self.gateway.url
            return ""
        if command == "review":  # The page itself needs a browser, which the service tests have.
            return Session(Path(words[0]).resolve()).view().progress
        return cli(command, *words).out
