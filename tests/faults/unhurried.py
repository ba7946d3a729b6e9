"""A plugin that `berth run` loads, so that a slow machine changes no outcome of a story."""

import math
from unittest.mock import patch

from scheduler.engine.preemption import waiting
from scheduler.plugins.devices import departures
from scheduler.queue import active
from scheduler.sdk import Plugin

LONGER_THAN_ANY_TEST = 3600


class Unhurried(Plugin):
    """Lifts the limits on time that have no setting. Tests on virtual time cover each of them.

    On a busy machine every attempt counts as costly, so pods are tried out of order. After a
    failover, a rival would then take a gang's room before the gang holds it again.
    """

    def __init__(self, *args):
        super().__init__(*args)
        patch.multiple(active, COSTLY=math.inf, _COSTLY_RETRY=math.inf).start()
        # Both limit the wait for the claim controller, which the stories play.
        patch.multiple(departures, _PATIENCE=LONGER_THAN_ANY_TEST).start()
        patch.multiple(waiting, _RELEASE_TIMEOUT=LONGER_THAN_ANY_TEST).start()
