"""Tests of the printed MLflow link and the report in headless Chromium."""

import re
import subprocess

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import analysis
from analysis.report.builder import write_report
from tests.analysis.cases import HOSTILE, create_hostile_results
from tests.support import ALPHA_BETA, LATENTSWEEP, TINY, require_program, run_command, wait_until

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    process = run_command(*ALPHA_BETA, *TINY, "--trials", "12", "--confirm-seeds", "3", cwd=store)
    (store / "link").write_text(re.search(r"http://\S+", process.stdout)[0])
    return store


@pytest.fixture
def page():
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=require_program("chromium"), args=offline_flags
        )
        yield browser.new_page(viewport={"width": 1800, "height": 1400})
        browser.close()


def test_printed_link_opens_the_ranked_trials_and_charts(store, page):
    with subprocess.Popen([LATENTSWEEP, "ui"], cwd=store, stdout=subprocess.PIPE, text=True) as ui:
        try:
            link = ui.stdout.readline().strip()
            assert link.partition("#")[2] == (store / "link").read_text().partition("#")[2]
            servers = psutil.Process(ui.pid).children(recursive=True)
            listening = [
                connection
                for server in servers
                for connection in server.net_connections()
                if connection.status == "LISTEN"
            ]
            assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}

            page.goto(link)
            names = page.get_by_role("link", name=re.compile(r"^trial \d+$"))
            expect(names).to_have_count(12)
            sorted_names = sorted(names.all(), key=lambda name: name.bounding_box()["y"])
            ranked = analysis.load("alpha_beta", store).ranked.index
            assert [name.inner_text() for name in sorted_names] == [
                f"trial {trial}" for trial in ranked
            ]
            expect(page.locator(".parcoords").get_by_text("log10_alpha")).to_be_visible()
            expect(page.locator(".js-plotly-plot .contourlayer .contour").first).to_be_attached()
        finally:
            ui.terminate()
    wait_until(
        lambda: not any(server.is_running() and server.status() != "zombie" for server in servers)
    )


def test_report_opens_offline_with_the_verdict_first(store, page):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    report = (store / "results/alpha_beta/report/report.html").as_uri()
    page.goto(report)
    assert [url for url in requested_urls if not url.startswith("data:")] == [report]
    assert "the paper's setting" in page.locator("#verdict p").first.inner_text()
    assert page.locator("#reproduce").inner_text().startswith("latentsweep train bgwm")
    assert page.locator("#trials tbody tr").count() == 12
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 7 and min(widths) > 500


def test_markup_in_names_is_escaped(tmp_path, page):
    page.goto(write_report(create_hostile_results(), tmp_path).as_uri())
    assert page.locator("h1").inner_text() == page.title() == HOSTILE
    assert page.locator("script, b, [onerror]").count() == 0
    assert page.locator("#trials th").all_inner_texts()[2] == HOSTILE
