"""The page in a real browser."""

import base64
import os
import re
from pathlib import Path

from playwright.sync_api import expect

AXE = Path(__file__).parents[1] / "browser/node_modules/axe-core/axe.min.js"
# As a Raspberry Pi is known on its network. A page at such a name is no secure context.
LOCAL_NAME = "box.local"
MARKUP = "<img src=x onerror=alert(1)><b>bold"
SCREENSHOTS = os.environ.get("OLLAYA_TEST_SCREENSHOTS")
_SIZES = {"wide": {"width": 1280, "height": 860}, "phone": {"width": 375, "height": 740}}
_DROP = """(zone, [name, type, data]) => {
    const dataTransfer = new DataTransfer();
    const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
    dataTransfer.items.add(new File([bytes], name, {type}));
    zone.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


class Visit:
    def __init__(self, browser, server, screen, host="127.0.0.1", size="wide"):
        self.origin, self.faults = f"http://{host}:{server.port}", []
        context = browser.new_context(
            viewport=_SIZES[size], has_touch=size == "phone", reduced_motion="reduce"
        )
        self.page = page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append("an alert"), dialog.dismiss()))
        page.on("console", self._note_refusal)
        page.on("request", self._note_stranger)
        page.goto(f"{self.origin}/ui#{screen}")

    def _note_refusal(self, message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            self.faults.append(message.text)

    def _note_stranger(self, request):
        if not request.url.removeprefix("blob:").startswith(self.origin):
            self.faults.append(request.url)

    def find(self, selector):
        return self.page.locator(selector).filter(visible=True)

    def text(self, text):
        return self.page.get_by_text(text).filter(visible=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def go(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def agree(self, verb):
        self.page.get_by_role("dialog").get_by_role("button", name=verb).click()

    def shows(self, text):
        expect(self.text(text).first).to_be_visible()

    def drop(self, zone, name, data, kind=""):
        zone.evaluate(_DROP, [name, kind, base64.b64encode(data).decode()])

    def download(self, button):
        with self.page.expect_download() as pending:
            self.button(button).click()
        return pending.value.suggested_filename, Path(pending.value.path()).read_bytes()

    def check_looks(self, name):
        """Hold the screen to axe and to its width, on a desktop and a phone, light and dark.

        With OLLAYA_TEST_SCREENSHOTS, each look is saved in that folder.
        """
        page, before = self.page, self.page.viewport_size
        page.evaluate(AXE.read_text())
        for size, viewport in _SIZES.items():
            page.set_viewport_size(viewport)
            for scheme in "light", "dark":
                page.emulate_media(color_scheme=scheme)
                page.evaluate("scrollTo(0, 0)")
                if SCREENSHOTS:
                    page.screenshot(
                        path=f"{SCREENSHOTS}/{name}-{size}-{scheme}.png", full_page=True
                    )
                found = page.evaluate("axe.run({preload: false})")["violations"]
                assert [(v["id"], [node["html"] for node in v["nodes"]]) for v in found] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        page.set_viewport_size(before)


def current_row(user):
    """The row that waits for its label, once all earlier ones are saved."""
    expect(user.find(".labelling")).not_to_have_attribute("aria-busy", "true")
    return user.find(".labelling blockquote").text_content()


def shows_count(user, count):
    expect(user.find(".figure").first).to_have_text(re.compile(rf"^{count} rows? labelled"))
