from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.sdk import format_time, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("-0", 0),
        ("15s", 15),
        ("+1h30m", 5400),
        ("-1.5h", -5400),
        (".5s", 0.5),
        ("5.m", 300),
        ("1s1s", 2),
        ("1m500ms", 60.5),
        ("3us", 3e-6),
        ("3\N{MICRO SIGN}s", 3e-6),
        ("3\N{GREEK SMALL LETTER MU}s", 3e-6),
        ("7ns", 7e-9),
        ("2562047h", 2562047 * 3600),
        ("2562047h47m16.854775807s", 2**63 / 1e9),
        ("0.9ns", 0),
    ],
)
def test_a_duration(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "1",
            "s",
            ".s",
            "-",
            "1d",
            "1H",
            "1e3s",
            "1 s",
            " 1s",
            "1s\n",
            "1h-1m",
            "1s1",
            "--1s",
        ),
        *("\N{ARABIC-INDIC DIGIT ONE}s", "2562048h", "9" * 400 + "h", 15, None, b"1s"),
    ],
    ids=lambda text: repr(text)[:20],
)
def test_no_duration(text):
    with pytest.raises(ValueError, match="is not a duration such as 15s"):
        parse_duration(text)


@given(st.integers(0, 10**5), st.integers(0, 99), st.integers(0, 99), st.integers(0, 999))
def test_the_parts_add_up(hours, minutes, seconds, millis):
    expected = hours * 3600 + minutes * 60 + seconds + millis / 1000
    assert parse_duration(f"{hours}h{minutes}m{seconds}s{millis}ms") == pytest.approx(expected)


@given(st.text() | st.lists(st.sampled_from([*"019.+-hms", "ms", "ns"])).map("".join))
def test_any_text_is_refused_or_fits_gos_range(text):
    with suppress(ValueError):
        assert abs(parse_duration(text)) <= 2**63 / 1e9


def test_a_time_is_written_in_whole_seconds_of_utc():
    assert format_time(86_400.9) == "1970-01-02T00:00:00Z"
