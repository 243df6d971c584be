"""Drives headless Chromium through its DevTools pipe. It resolves no host name, so it reaches only 127.0.0.1."""

import base64
import itertools
import json
import os
import select
import shutil
import subprocess
import time

import pytest

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
--disable-component-update --no-proxy-server --remote-debugging-pipe --window-size=1400,900"""
KEY_CODES = {"Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
PATIENCE = 120  # seconds


class Browser:
    """One tab. An exception in a page's script fails the next call."""

    def __init__(self, scratch):
        if not (chromium := shutil.which("chromium")):
            pytest.skip("Chromium is not installed")
        command = [chromium, *FLAGS.split(), f"--user-data-dir={scratch / 'profile'}"]
        command.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        # Chromium reads commands from descriptor 3, and answers on 4.
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.requests = []
        self._numbers = itertools.count(1)
        self._unread = b""
        self._session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Runtime.enable")
        self.send("Network.enable")

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.stdin.close()  # Chromium ends with its pipe.
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def send(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (message := self._receive()).get("id") != number:
            assert message.get("method") != "Runtime.exceptionThrown", message
            if message.get("method") == "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not self.evaluate(f"Boolean({condition})"):
            assert time.monotonic() < deadline, f"never true: {condition}"
            time.sleep(0.02)

    def settle(self):
        """Wait until the open frame, or else every card, is drawn."""
        self.evaluate("new Promise(requestAnimationFrame)")  # A dialog's close event comes with the next frame.
        busy = "dialog[open][aria-busy=true], body:not(:has(dialog[open])) .card[aria-busy=true]"
        self.wait_for(f"!document.querySelector('{busy}')")

    def open(self, page):
        """Open a file or a URL."""
        self.send("Page.navigate", url="about:blank")
        self.requests.clear()
        self.send("Page.navigate", url=page if isinstance(page, str) else page.resolve().as_uri())
        self.wait_for("location.href !== 'about:blank' && document.readyState === 'complete'")
        self.settle()

    def each(self, selector, expression):
        """The value of an expression of `node` for each element."""
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")

    def texts(self, selector):
        return self.each(selector, "node.textContent")

    def text(self, selector="body"):
        """The text that shows."""
        return self.each(selector, "node.innerText")[0]

    def mouse(self, selector, *kinds, **details):
        """Send mouse events to the middle of the first such element."""
        node = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{node}.scrollIntoView({{block: 'nearest'}})")
        box = self.evaluate(f"{node}.getBoundingClientRect().toJSON()")
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in kinds:
            self.send("Input.dispatchMouseEvent", type=kind, **middle, **details)
        self.settle()

    def click(self, selector):
        self.mouse(selector, "mousePressed", "mouseReleased", button="left", clickCount=1)

    def press(self, key):
        for kind in ("rawKeyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=KEY_CODES.get(key, 0))
        self.settle()

    def fill(self, selector, value):
        """Give a field or a menu a value, as typing or choosing does."""
        events = "['input', 'change'].map(name => node.dispatchEvent(new Event(name, {bubbles: true})))"
        assert self.each(selector, f"(node.value = {json.dumps(str(value))}, {events}, node.value)") == [str(value)]
        self.settle()

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def fetched(self):
        """What the page has asked for, apart from itself and inline data."""
        return [url for url in self.requests if not url.startswith(("data:", "about:"))][1:]


def inspect_page(page, scratch):
    with Browser(scratch) as browser:
        browser.open(page)
        tags = set(browser.each("body *", "node.localName"))
        return {"text": browser.text(), "tags": tags, "fetched": len(browser.fetched())}
