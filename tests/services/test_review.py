import shutil
import signal
import subprocess

import pytest
from support import sayings
from support.project import COMMAND

import selfcorrect
from sc_storage.run.labels import read_labels

pytestmark = pytest.mark.services
MARKUP = '</textarea></script><img src=x onerror="document.title=1"> {{ 7 * 7 }}'


def test_labels_are_given_by_keys_in_a_browser_and_text_stays_text(tmp_path, prefect):
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not installed"
    log = sayings.rows()
    for row in log:
        row["prompt"] = row["prompt"].replace("box", MARKUP)
        row["draft"] = row["draft"].replace("box", MARKUP).replace("BOX", MARKUP.upper())
    project = sayings.project_in(tmp_path, log=log)
    project.train()

    command = subprocess.Popen([COMMAND, "review", project.run], stdout=subprocess.PIPE, text=True)
    try:
        url = command.stdout.readline().removeprefix("Open ").strip()
        assert url.startswith("http://127.0.0.1:")
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=chromium).new_page()
            errors = []
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(url)

            def press(key, labels):
                page.keyboard.press(key)
                expect(page.locator("#counts")).to_contain_text(f": {labels} labelled")
                page.wait_for_load_state()
                assert len(read_labels(project.run)) == labels

            first = page.inner_text("#answer")
            assert MARKUP in first and page.locator("#change ins").count()
            page.keyboard.press("e")
            assert page.input_value("#rewrite") == first
            page.keyboard.type(" we are up\nhere")
            press("Control+Enter", labels=1)
            assert read_labels(project.run)[0].rewrite == f"{first} we are up\nhere"
            press("u", labels=0)
            assert page.inner_text("#answer") == first

            labels = 0
            while "do not shout" not in page.inner_text("#on"):
                labels += 1
                is_right = sayings.right(page.inner_text("#prompt"), page.inner_text("#answer"))
                press("r" if is_right else "w", labels)
            assert (errors, page.locator("img").count()) == ([], 0)

            command.send_signal(signal.SIGINT)
            assert command.wait(30) == 0
            page.keyboard.press("r")
            expect(page.locator("#error")).to_contain_text("not saved")
    finally:
        command.kill()
    assert selfcorrect.load(project.run).correct_batch(log[:1])[0].by == "correct"
