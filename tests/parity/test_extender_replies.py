"""Odd replies of an extender lead Berth and the real kube-scheduler to the same outcome."""

import pytest

from scheduler.sandbox.manifests import node, pod
from tests.support.extender import ExtenderServer, keeping
from tests.support.kubectl import PODS
from tests.support.waiting import wait_until

REFUSED = "refused"
NO_NODE = "no node"
B = b'{"metadata":{"name":"b"}}'
DEEP = b"[" * 5000 + b"]" * 5000

# An outcome is a node, or the reasons for which nodes were rejected, which all start with "why".
FILTER = [
    (b'{"NodeNames":["b"]}', "b"),
    (b'{"nodenames":["b"],"failedNodes":{},"error":""}', "b"),
    (b'{"nODEnAMES":["b"]}', "b"),
    ('{"NodeName\N{LATIN SMALL LETTER LONG S}":["b"]}'.encode(), "b"),
    (b'{"\\u004eodeNames":["\\u0062"]}', "b"),
    (b'{"node_names":["b"]}', NO_NODE),
    (b' \r\n\t{"NodeNames":["b"]}', "b"),
    (b'{"NodeNames":["b"]}{"Error":"late"}', "b"),
    (b'{"NodeNames":["b"]}\x00\xff garbage', "b"),
    (b"null", NO_NODE),
    (b"nullable", NO_NODE),
    (b'{"NodeNames":["b"],"Nodes":null,"FailedNodes":null,"Error":null}', "b"),
    (b'{"NodeNames":["b"],"FailedNodes":{"a":null}}', "b"),
    (b'{"NodeNames":["b",null]}', REFUSED),
    (b'{"NodeNames":["b","b"]}', "b"),
    (b'{"NodeNames":["a"],"NodeNames":["b"]}', "b"),
    (b'{"nodenames":["a"],"NodeNames":["c"],"nodenames":["b"]}', "b"),
    (b'{"NodeNames":["b"],"nodenames":null}', NO_NODE),
    (b'{"NodeNames":["b","c"],"NodeNames":[null]}', "b"),
    (b'{"NodeNames":5,"NodeNames":["b"]}', REFUSED),
    (b'{"NodeNames":["b"],"Error":"no","Error":null}', REFUSED),
    (b'{"NodeNames":["b"],"Error":"no","\\u0045rror":null}', REFUSED),
    (b'{"NodeNames":["b"],"Error":"no","error":""}', "b"),
    (b'{"FailedNodes":{"a":"why-1"},"FailedNodes":{"b":"why-2"}}', "why-1 why-2"),
    (b'{"FailedNodes":{"a":"why-1"},"FailedNodes":null,"FailedNodes":{"b":"why-2"}}', "why-2"),
    (b'{"FailedNodes":{"a":"why-1","a":"why-2"}}', "why-2"),
    (b'{"FailedNodes":{"a":"why-\xff\xe2\x82!"}}', "why-\ufffd\ufffd\ufffd!"),
    (b'{"FailedNodes":{"a":"why-\\ud800\\u0041\\ud83d\\ude00"}}', "why-\ufffdA\U0001f600"),
    (b'{"NodeNames":["b"],"\xff":"\\udc00"}', "b"),
    (b'{"NodeNames":["b"],"x":[1e999,%b]}' % (b"9" * 5000), "b"),
    (b'{"NodeNames":["b"],"x":%b}' % DEEP, "b"),
    (b'{"Nodes":{"items":[%b]}}' % B, "b"),
    (b'{"Nodes":{"items":[%b]},"NodeNames":[]}' % B, NO_NODE),
    (b'{"NODES":{"Items":[{"Metadata":{"NAME":"b"}}]}}', "b"),
    (b'{"Nodes":{"items":[{"metadata":{"name":"a","Name":"b"}}]}}', "b"),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"metadata":{}}]}}', "b"),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"metadata":null}]}}', "b"),
    (b'{"Nodes":{"items":[%b]},"Nodes":{}}' % B, "b"),
    (b'{"Nodes":{"items":[%b],"items":[{}]}}' % B, "b"),
    (b'{"Nodes":{"items":[%b],"items":null}}' % B, NO_NODE),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"spec":{"x":"\xff\\ud800"}}]}}', "b"),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"spec":{"x":%b}}]}}' % DEEP, "b"),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"spec":{"x":"\\q"}}]}}', REFUSED),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"spec":{"x":"\n"}}]}}', REFUSED),
    (b'{"Nodes":{"items":[{"metadata":{"name":"b"},"spec":{"x":01}}]}}', REFUSED),
    (b'{"NodeNames":["b"],"Nodes":[]}', REFUSED),
    (b'{"NodeNames":["b"],"FailedNodes":[]}', REFUSED),
    (b'{"NodeNames":["b"],"FailedNodes":{"a":1,"a":"why"}}', REFUSED),
    (b'{"NodeNames":["b"],"Error":false}', REFUSED),
    (b'{"NodeNames":["b"],"x":NaN}', REFUSED),
    (b'{"NodeNames":["b"],}', REFUSED),
    (b'{"NodeNames":["b"]', REFUSED),
    (b'\xef\xbb\xbf{"NodeNames":["b"]}', REFUSED),
    (b'\x0c{"NodeNames":["b"]}', REFUSED),
    (b"[]", REFUSED),
    (b"", REFUSED),
]

# The plugins prefer node a, which therefore wins if the reply is refused.
PRIORITIZE = [
    (b'[{"Host":"b","Score":9}]', "b"),
    (b'[{"host":"b","score":9}]', "b"),
    (b'[{"HOST":"b","score":9,"why":{}}] and more', "b"),
    ('[{"Ho\N{LATIN SMALL LIGATURE ST}":"b","Score":9}]'.encode(), "a"),
    (b'[null,{"Host":null},{"Host":"b","Score":9}]', "b"),
    (b'[{"Host":"b","Score":9,"Score":null}]', "b"),
    (b'[{"Host":"c","Score":9,"host":"b"}]', "b"),
    (b'[{"Host":"b","Score":4},{"Host":"c","Score":6},{"Host":"b","Score":4}]', "b"),
    (b'[{"Host":"b","Score":9},{"Host":"c","Score":-0}]', "b"),
    (b'[{"Host":"b","Score":9},{"Host":"\xff","Score":9223372036854775807}]', "b"),
    (b'[{"Host":"b","Score":9},{"Host":"x","Score":9223372036854775808}]', "a"),
    (b'[{"Host":"b","Score":9.0}]', "a"),
    (b'[{"Host":"b","Score":1e1}]', "a"),
    (b'[{"Host":"b","Score":"9"}]', "a"),
    (b'[{"Host":"b","Score":true}]', "a"),
    (b'{"Host":"b","Score":9}', "a"),
    (b"null", "a"),
]
CASES = {f"filter-{number}": case for number, case in enumerate(FILTER)} | {
    f"prioritize-{number}": case for number, case in enumerate(PRIORITIZE)
}


def answer(request):
    return CASES[request["Pod"]["metadata"]["name"]][0]


def filtering(request):
    is_its_case = request["Pod"]["metadata"]["name"].startswith("filter")
    return answer(request) if is_its_case else keeping(request, "abc")


def outcome(stored):
    if name := stored["spec"].get("nodeName"):
        return name
    for condition in stored["status"].get("conditions", ()):
        if condition["reason"] == "SchedulerError":
            return REFUSED
        words = {word.rstrip(".,") for word in condition["message"].split()}
        return " ".join(sorted(word for word in words if word.startswith("why"))) or NO_NODE
    return None


@pytest.mark.parametrize("scheduler", ["kube_scheduler", "berth"])
def test_each_reply_has_its_outcome(cluster, scheduler):
    def outcomes():
        found = {each["metadata"]["name"]: outcome(each) for each in cluster.api.list(PODS)}
        return all(found.values()) and found

    disliked = [{"key": "disliked", "effect": "PreferNoSchedule"}]
    cluster.api.create_all([node("a"), *(node(name, taints=disliked) for name in "bc")])
    cluster.api.create_all(map(pod, CASES))
    with ExtenderServer(filter=filtering, prioritize=answer) as server:
        getattr(cluster, scheduler)(
            {
                "profiles": [{"schedulerName": "berth"}],
                "extenders": [server.config(nodeCacheCapable=True, weight=100)],
            }
        )
        found = wait_until(outcomes, "an outcome for every pod")
    assert {CASES[name][0][:99]: got for name, got in found.items() if got != CASES[name][1]} == {}
