"""`@depends_on`, with which a per-node rule names all that it reads."""

import difflib
import re
from collections.abc import Callable
from typing import Any, Final

from scheduler.model.kind import Kind
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.sdk.attachments import F, InputsMark, Part, marked, marks_of

PREFETCHED_PART: Final = "prefetched"
_SUBJECTS: Final[dict[str, type[Pod | Node]]] = {"pod": Pod, "node": Node}
_PART: Final = re.compile(r"""(pod|node)(?:\.(\w+)(?:\[(['"]?)([^'"]+)\3\])?)?""")
_EXAMPLE: Final = '`@depends_on("pod", "node")` or `@depends_on("node.labels[zone]")`'


def depends_on(*inputs: str | Kind[Any]) -> Callable[[F], F]:
    """Declares everything that a `filter` or `score` hook reads.

    Berth then calls the hook once for each distinct input, keeps the answer until that input
    changes, and scores every node. These are the inputs:

    - `"pod"` or `"node"`: any part of it. Only the parts that the hook does read tell inputs apart.
      A method such as `manifest()` reads the whole object.
    - A field such as `"pod.namespace"`, or a key such as `"node.labels[zone]"`.
    - A `Kind` from `watches`: its objects, or what `on_change` has derived from them. A change to
      any of them drops all answers.
    - `"prefetched"`: the answer of `prefetch`. Two answers count as the same only if they are equal
      strings, numbers or tuples of these.

    The hook may also use its args and other constants. Reading anything else of the cycle, such as
    placed pods, fails the attempt. `testing.Cluster` also repeats the last 100 calls, to catch a
    hook that reads the time or changing state.

    A hook that reads both the pod's and the node's name is called for every pair, which is slower
    than sampling. A declared filter may be called for nodes that other filters reject. Each hook
    keeps the answers for 1,024 distinct pods, within 16 MiB.
    """
    if not inputs:
        raise ValueError(f"name what the hook reads, as in {_EXAMPLE}")
    mark = InputsMark(frozenset(map(_part, inputs)))
    return lambda method: marked(method, mark)


def declared_inputs(hook: object) -> frozenset[Part]:
    """Returns what a method's `@depends_on` names. It is empty for a method without one."""
    marks = (each for each in marks_of(hook) if isinstance(each, InputsMark))
    return frozenset(part for mark in marks for part in mark.parts)


def is_mapping(part: Part) -> bool:
    return len(part) == 2 and part[0] in _SUBJECTS and part[1] in _SUBJECTS[part[0]]._MAPPINGS


def _part(text: object) -> Part:
    if isinstance(text, Kind) or text == PREFETCHED_PART:
        return (text,)
    if not (isinstance(text, str) and (found := _PART.fullmatch(text))):
        raise ValueError(f"{text!r:.80} is no input of a rule: write {_EXAMPLE}")
    subject, field, _, key = found.groups()
    fields = _fields(_SUBJECTS[subject])
    if field and field not in fields:
        near = difflib.get_close_matches(field, fields, n=1)
        advice = f"did you mean `{near[0]}`?" if near else f'for a method, name all of "{subject}"'
        raise ValueError(f"`@depends_on`: a {subject} has no field `{field}`; {advice}")
    if key and not is_mapping((subject, field)):
        raise ValueError(f'`@depends_on`: {subject}.{field} has no keys: write "{subject}.{field}"')
    return tuple(filter(None, (subject, field, key)))


def _fields(subject: type[Pod | Node]) -> list[str]:
    properties = (name for name in dir(subject) if isinstance(getattr(subject, name), property))
    return [*subject.__struct_fields__, *properties]
