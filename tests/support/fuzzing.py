"""Text and values that parsers stumble over, and ways to plant them in a sound document."""

import json

from hypothesis import strategies as st

DEEP = "[" * 50_000 + "]" * 50_000
TRICKY = [
    *("", " ", "0", "-0", "-1", "+1", "1\n", "1\0", "1_0", "0x10", "1.", ".", "1e3", "NaN", "inf"),
    *("1e999999999", "1e-999999999", "9" * 19, "9" * 63, "9" * 400, "9" * 5000, "0" * 5000 + "1"),
    *(str(2**31), "\N{ARABIC-INDIC DIGIT ONE}", "\N{SUPERSCRIPT TWO}", "\ufeff1", "a/b", "{x}%s"),
    *("8Ei", "2562047h", "-1s", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59"),
]
"""All of it could come from the API server, which stores no lone surrogate."""

_PIECES = st.sampled_from([*TRICKY, *"eEkKimnshu.+-:/[]=!,\\", "\ud800"])
TEXTS = st.text() | st.lists(_PIECES, max_size=4).map("".join)

JUNK = [None, -1, 0, 1.5, 1e308, True, 2**63, 10**30, 10**400, [], ["x"], [{}], [None], {}]
JUNK += [{"x": []}, "x", *TRICKY]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(child, (*path, step))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


def spoilt(sound, junk=JUNK):
    """Copies that have junk in one place."""
    paths = st.sampled_from(list(places(sound))[1:])
    return st.builds(replaced, st.just(sound), paths, st.sampled_from(junk))


def with_deep_field(sound):
    """As JSON, after a field that a reader has to skip."""
    return f'{{"unknown":{DEEP},{json.dumps(sound)[1:]}'


def spoilt_json(sound):
    text = json.dumps(sound)
    cut = st.integers(0, len(text)).map(lambda end: text[:end])
    return spoilt(sound).map(json.dumps) | cut | st.sampled_from([*TRICKY, DEEP, "null"])


def edited(data):
    """Bytes with a few stretches overwritten by what means something in YAML or JSON."""
    marks = [*(bytes([each]) for each in b"\0\t\r\n \"'!&*#%:,-?[]{}|>\\\x85\xff"), b"\xc2\xa0"]
    marks += [b"\n---\n", b"\n...\n", b"<<: ", b"&a ", b"*a ", b"\\ud800", b"\xef\xbb\xbf"]
    marks += [b"!!%b " % tag for tag in b"int float bool binary set map seq timestamp".split()]
    marks += [each.encode() for each in TRICKY]
    edit = st.tuples(st.integers(0, len(data)), st.integers(0, 12), st.sampled_from(marks))

    def apply(edits):
        result = data
        for start, length, mark in edits:
            result = result[:start] + mark + result[start + length :]
        return result

    return st.lists(edit, min_size=1, max_size=3).map(apply)
