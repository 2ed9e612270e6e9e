import shutil

import pytest
from support.project import cli, concept_rows, write_rows

pytestmark = pytest.mark.services
HOSTILE = (
    '"></div></script><script>document.title = "run"</script><img src=x onerror="document.title=1">'
)


def test_the_report_works_offline_and_text_stays_text(project):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not installed"
    write_rows(
        project.folder / "test.jsonl",
        [*concept_rows()[-5:], {"id": HOSTILE, "concepts": ["cat"], "draft": HOSTILE}],
    )
    project.train()
    project.evaluate()
    cli("report", project.run)
    with sync_playwright() as playwright:
        page = (
            playwright.chromium.launch(executable_path=chromium)
            .new_context(offline=True)
            .new_page()
        )
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda message: errors.extend([message.text] * (message.type == "error"))
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto((project.run / "report.html").as_uri())
        assert page.locator(".plot.js-plotly-plot").count() == 4
        assert page.locator(".plot").nth(1).locator(".legendtext").all_text_contents() == [
            "resampling",
            "corrector",
        ]
        assert page.locator(".change:visible").count() == 6
        page.fill("#search", "ONERROR")
        assert HOSTILE in page.locator(".change:visible p").last.inner_text()
        assert page.locator(".change:visible ins").inner_text().strip() == "cat"
        page.select_option("#kind", "regression")
        assert page.inner_text("#shown") == "0 shown"
        assert (errors, len(requests), page.title(), page.locator("img").count()) == (
            [],
            1,
            "run · selfcorrect",
            0,
        )
