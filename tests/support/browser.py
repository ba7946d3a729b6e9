"""A real browser, for pages on loopback.

It is conda-forge's Firefox, which is installed on first use like the control plane, unless
BERTH_TEST_BROWSER names a Chromium or Chrome.
"""

import os
import shutil
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from xml.sax.saxutils import escape

from playwright.async_api import async_playwright, expect

from scheduler.sandbox import binaries
from scheduler.sandbox.processes import Supervisor

_VARIABLE = "BERTH_TEST_BROWSER"
_FIREFOX_VERSION = "157"
# Firefox's package does not declare the libraries that it loads. GTK brings the fonts.
_PACKAGES = [f"firefox {_FIREFOX_VERSION}.*", "gtk3", "alsa-lib", "dbus"]
_FIREFOX_PREFERENCES = {
    # The pages are at 127.0.0.1, so Firefox needs no other host.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    # Firefox would otherwise start spare processes for each new tab, which costs CPU.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}
_FONTS = """<fontconfig>
  <dir>{prefix}/fonts</dir>
  <include>{prefix}/etc/fonts/conf.d</include>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>"""
_CHROMIUM_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
)

expect.set_options(timeout=30_000)


@asynccontextmanager
async def launch_browser():
    with closing(Supervisor()) as supervisor:
        async with async_playwright() as playwright:
            name = os.environ.get(_VARIABLE)
            launch = _chromium(playwright, name) if name else _firefox(playwright, supervisor)
            async with await launch as browser:
                yield browser


async def dark_mode_switch(page):
    """Returns a function that makes the open page dark. Call this before the page is loaded."""
    if page.context.browser.browser_type.name == "chromium":
        return partial(page.emulate_media, color_scheme="dark")
    await page.add_init_script(path=Path(__file__).with_name("dark_mode.js"))
    return partial(page.evaluate, "switchToDarkMode()")


def _chromium(playwright, name):
    program = shutil.which(name)
    assert program, f"{_VARIABLE} is {name!r}, but there is no such program"
    return playwright.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS)


def _firefox(playwright, supervisor):
    """Firefox gets its libraries and fonts from its prefix, and a home that is deleted after it."""
    otherwise = f"{_VARIABLE} to a Chromium or Chrome"
    prefix = binaries.install(supervisor, f"firefox-{_FIREFOX_VERSION}", _PACKAGES, otherwise)
    home = supervisor.directory
    fonts = home / "fonts.conf"
    fonts.write_text(_FONTS.format(prefix=escape(str(prefix))))
    paths = {"HOME": home, "LD_LIBRARY_PATH": prefix / "lib", "FONTCONFIG_FILE": fonts}
    # Without this, the sandbox of a tab cannot read the fonts, and each letter is drawn as a box.
    readable = {"security.sandbox.content.read_path_whitelist": f"{prefix}/,{fonts}"}
    return playwright.firefox.launch(
        channel="moz-firefox",  # an unpatched Firefox, driven over WebDriver BiDi
        executable_path=prefix / "bin/FirefoxApp/firefox",
        env={name: str(path) for name, path in paths.items()},
        firefox_user_prefs=_FIREFOX_PREFERENCES | readable,
    )
