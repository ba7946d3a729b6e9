import asyncio
import logging

import pytest

from scheduler import config
from scheduler.cli.logs import include_plugin_loggers, log_loop_error

CLOSED = RuntimeError("unable to perform operation on <TCPTransport>; the handler is closed")


@pytest.mark.parametrize(
    ("message", "error", "logged"),
    [
        pytest.param("Fatal error on SSL protocol", CLOSED, False, id="after we hung up"),
        pytest.param("Fatal error on SSL protocol", KeyError(), True, id="another TLS fault"),
        pytest.param("Task exception was never retrieved", CLOSED, True, id="in a task"),
    ],
)
async def test_an_error_of_the_loop_is_logged(caplog, message, error, logged):
    log_loop_error(asyncio.get_running_loop(), {"message": message, "exception": error})
    assert caplog.messages == [message] * logged


PLUGIN = """
from scheduler.sdk import Plugin

class Chatty(Plugin):
    pass
"""
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles: [{plugins: {multiPoint: {enabled: [{name: Chatty}]}}}]
---
apiVersion: scheduler.berth/v1
kind: BerthConfiguration
pluginSources: [chatty.py]
"""


def test_the_log_level_applies_to_plugins_and_not_to_libraries(tmp_path, caplog):
    (tmp_path / "chatty.py").write_text(PLUGIN)
    (tmp_path / "berth.yaml").write_text(CONFIG)
    settings = config.load(tmp_path / "berth.yaml").settings
    caplog.set_level(logging.WARNING)
    caplog.set_level(logging.DEBUG, "scheduler")
    include_plugin_loggers(settings)
    logging.getLogger(settings.profiles[0].plugins["Chatty"].type.__module__).debug("the plugin's")
    logging.getLogger("aiohttp.client").debug("a library's")
    assert caplog.messages == ["the plugin's"]
