import asyncio
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from playwright.async_api import expect

from tests.support.browser import chromium


async def look_at(url):
    async with chromium() as browser:
        page = await browser.new_page()
        await page.goto(url)
        await expect(page.locator("#pending")).to_contain_text("Insufficient cpu")
        await expect(page.locator("#gangs")).to_contain_text("2 of 2")
        await page.locator("#bound >> text=default/web-0").click()
        await expect(page.locator(".scores")).to_contain_text("NodeResourcesFit")


def test_the_demo_binds_pods_explains_one_and_stays_up_until_ctrl_c(tmp_path):
    (tmp_path / "scheduler.py").write_text("raise SystemExit('this file belongs to the user')")
    command = [Path(sys.executable).with_name("berth"), "demo", "--keep"]
    # A test run in the background of a shell would pass on that Ctrl-C is ignored.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as demo:
        try:
            output = ""
            while "Ctrl-C" not in output and (line := demo.stdout.readline()):
                output += line
            pasted = ["/bin/sh", "-ec", "\n".join(re.findall(r"^  (.*)", output, re.MULTILINE))]
            bare = os.environ | {"PATH": "/nowhere", "HOME": str(tmp_path)}
            listing = subprocess.check_output(pasted, env=bare, text=True)
            asyncio.run(look_at(re.search(r"web page is at (\S+)", output)[1]))
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert re.search(r"db-cache .* storage-a", output)
    assert "Why render" not in output
    assert re.search(r"trainer .* gpu-b", listing)
    assert "Why whale is pending:\n0/5 nodes are available: 1 node(s) had untolerated" in output
    assert "default/whale cannot be scheduled" in listing
    assert not Path(re.search(r"KUBECONFIG=(.*)", output)[1]).parent.exists()
