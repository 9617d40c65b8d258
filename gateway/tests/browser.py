"""Runs the stack, breaks it, and checks what a person sees in headless Chromium.

Usage: browser.py PATH_TO_BREAKWATER [--screenshot FILE]
"""

import argparse
import itertools
import json
import random
import re
import shutil
import subprocess
import tempfile
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress

from playwright.sync_api import Page, expect, sync_playwright

READS = ["/income-salary?salary=100000", "/overview/1001", "/joke"]


def keep_busy(gateway: str, done: threading.Event) -> None:
    """Failures are expected while bank-rates is stopped; the page is what is being checked."""
    for number in itertools.count():
        transfer = {
            "transactionId": f"page-{number}",
            "accountFrom": "1001",
            "accountTo": "1002",
            "amount": 1,
        }
        posts = {
            "/banking/fundTransfer/newFundTransferRequest": transfer,
            "/banking/rates/crossRate": {"fromCurrency": "INR", "toCurrency": "USD"},
            "/target": {"data": [1, 2, 3, -4], "target": -2},
        }
        path = random.choice([*READS, *posts])
        body = json.dumps(posts[path]).encode() if path in posts else None
        request = urllib.request.Request(gateway + path, body, {"content-type": "application/json"})
        with suppress(OSError):
            urllib.request.urlopen(request, timeout=10).close()
        if done.wait(0.005):
            return


def check_status_page(
    page: Page, breakwater: Callable[..., object], screenshot: str | None
) -> None:
    verdict = page.locator("#verdict")
    rates, transfers, tax = (
        page.locator(f"article[data-name={name}]") for name in ("rates", "transfers", "tax")
    )
    expect(verdict).to_have_text("All healthy")
    expect(page.locator("article")).to_have_count(7)
    expect(rates.locator(".traffic")).to_have_text(re.compile(r"^\d+/s$"))
    assert rates.locator(".traffic canvas").evaluate(
        "plot => plot.getContext('2d').getImageData(0, 0, plot.width, plot.height).data.some(Boolean)"
    )
    if screenshot:
        page.wait_for_timeout(45_000)

    breakwater("stop", "bank-rates")
    expect(page.locator("#causes")).to_contain_text("rates is unavailable")
    expect(rates).to_contain_text("down")
    expect(rates).to_contain_text("100% errors")
    expect(transfers).to_contain_text(re.compile("bank-rates-service: (half )?open"))
    expect(page.locator("#changes")).to_contain_text("bank-rates-service")
    expect(page.locator("#failures")).to_contain_text("POST /banking/rates/crossRate")
    if screenshot:
        page.wait_for_timeout(10_000)
        page.screenshot(path=screenshot)
    breakwater("start", "bank-rates")
    expect(verdict).to_have_text("All healthy")

    tax.get_by_role("button", name="Open").click()
    expect(tax).to_contain_text("breaker forced open")
    expect(tax).to_contain_text("100% errors")
    tax.get_by_role("button", name="Reset").click()
    expect(verdict).to_have_text("All healthy")
    page.get_by_role("button", name="Reload the file").click()
    expect(page.locator("#notice")).to_have_text("The file was reloaded.")


def check_documents(page: Page) -> None:
    expect(page.locator("#select option")).to_have_count(7)
    expect(page.locator(".opblock-summary-path").first).to_contain_text("/income-salary")
    page.locator("#select").select_option(label="joke")
    page.locator(".opblock-summary-path[data-path='/joke']").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("breakwater")
    parser.add_argument("--screenshot", help="where to save the page during the outage")
    parser.add_argument("--port-offset", type=int, default=20000)
    args = parser.parse_args()
    gateway, admin = (f"http://localhost:{port + args.port_offset}" for port in (8080, 8090))
    expect.set_options(timeout=60_000)
    done = threading.Event()
    surprises: list[str] = []

    with tempfile.TemporaryDirectory() as data, sync_playwright() as playwright:
        command = [args.breakwater, "--data-dir", data, "--port-offset", str(args.port_offset)]
        stack = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        try:
            assert stack.stdout and any("curl" in line for line in stack.stdout), (
                "the stack did not start"
            )
            threading.Thread(target=keep_busy, args=(gateway, done), daemon=True).start()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1360, "height": 760})
            page.on("pageerror", lambda error: surprises.append(str(error)))
            page.on(
                "request",
                lambda sent: (
                    None
                    if sent.url.startswith((gateway, admin, "data:"))
                    else surprises.append(sent.url)
                ),
            )
            page.goto(admin)
            check_status_page(
                page, lambda *words: subprocess.run([*command, *words], check=True), args.screenshot
            )
            page.goto(f"{gateway}/docs")
            check_documents(page)
            assert not surprises, f"script errors, or requests to other hosts: {surprises}"
        finally:
            done.set()
            stack.terminate()
            stack.wait()
    print("The status page and the API documents work.")


if __name__ == "__main__":
    main()
