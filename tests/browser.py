"""Opens a page in headless Chromium, from a file and with no network."""

import json
import os
import re
import shutil
import subprocess

import pytest

PROBE = """<script>addEventListener("load", () => { document.body.dataset.probe = btoa(unescape(encodeURIComponent(
JSON.stringify({text: document.body.innerText, widths: [...document.images].map(image => image.naturalWidth),
tags: [...new Set([...document.body.querySelectorAll("*")].map(node => node.localName))],
fetched: performance.getEntriesByType("resource").length})))) })</script>"""


def inspect_page(page, scratch):
    import base64

    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (probed := scratch / "probed.html").write_text(page.read_text("utf-8") + PROBE, "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    command = [chromium, *flags.split(), "--disable-component-update", f"--user-data-dir={scratch / 'profile'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    dom = subprocess.run([*command, "--dump-dom", probed.as_uri()], capture_output=True, text=True, timeout=120).stdout
    return json.loads(base64.b64decode(re.search(r'data-probe="([^"]*)"', dom)[1]))
