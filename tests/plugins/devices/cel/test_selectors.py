"""Caching, limits and refusals. tests/parity/devices checks the verdicts themselves."""

import random
import subprocess
import sys
import tracemalloc
from functools import partial

import pytest

from scheduler.plugins.devices.cel import Facts, Selector, SelectorError, Version, selectors
from tests.support.work import calls_made

GPU = "device.attributes['a.com']"


def gpu(**attributes):
    return Facts("a.com", tuple(attributes.items()), (("memory", "80Gi"),))


def verdict(selector, facts):
    try:
        return selector.matches(facts)
    except SelectorError as error:
        return str(error)


@pytest.fixture
def evaluated(monkeypatch):
    """The devices for which a selector was evaluated."""
    seen, device = [], selectors.device
    monkeypatch.setattr(selectors, "device", lambda *args: seen.append(args[0]) or device(*args))
    return seen


def test_true_and_one_are_different_facts():
    assert len({gpu(a=1), gpu(a=1), gpu(a=True), gpu(a="1.0.0"), gpu(a=Version("1.0.0"))}) == 4


@pytest.mark.parametrize(
    ("expression", "evaluations"),
    [
        ("device.driver == 'a.com'", 1),
        (f"{GPU}.model == 'm0'", 2),
        (f"cel.bind(g, {GPU}, g['mo' + 'del'] == 'm0')", 2),
        (f"'a.com' in device.attributes && size({GPU}) == 2", 1),
        (f"{GPU}.missing", 1),
        (f"{GPU}.uuid == 'u7'", 100),
        ("device.capacity['a.com'].memory.isLessThan(quantity('1'))", 1),
    ],
)
def test_only_what_a_selector_reads_tells_devices_apart(evaluated, expression, evaluations):
    selector = Selector(expression)
    for index in [*range(100)] * 2:
        verdict(selector, gpu(uuid=f"u{index}", model=f"m{index % 2}"))
    assert len(evaluated) == evaluations


def random_device(dice):
    def entries(most, *values):
        names = dice.sample(["x", "a.com/y", "b.com/x", "z"], dice.randint(0, most))
        return tuple((name, dice.choice(values)) for name in names)

    attributes, capacity = entries(4, 1, True, "x", "y", "z"), entries(1, "1", "2")
    return Facts(dice.choice(["a.com", "b.com"]), attributes, capacity, dice.random() < 0.5)


def test_a_remembered_verdict_is_that_of_a_fresh_evaluation():
    dice = random.Random(0)
    devices = [random_device(dice) for _ in range(300)]
    for expression in (
        f"{GPU}.x == 1 || has({GPU}.y)",
        f"{GPU}[{GPU}.x] == true",
        f"has({GPU}.z) ? size({GPU}) == 2 : device.allowMultipleAllocations",
        f"{GPU} == device.attributes['b.com']",
        "'b.com' in device.attributes || 'b.com' in device.capacity",
        "device.capacity[device.driver].x == quantity('1')",
    ):
        selector = Selector(expression)
        for facts in devices:
            assert verdict(selector, facts) == verdict(Selector(expression), facts)


def test_a_selector_that_computes_ever_new_names_stays_right():
    selector = Selector(f"{GPU}[{GPU}.key]")
    for index in range(300):
        for value in (True, False):
            assert selector.matches(gpu(key=f"k{index}", **{f"k{index}": value})) is value


def test_the_verdicts_of_all_selectors_share_one_bound(monkeypatch):
    monkeypatch.setattr(selectors, "MOST_VERDICTS", 50)
    for index in range(200):
        assert Selector(f"{GPU}.index == {index}").matches(gpu(index=index))
        assert len(selectors._verdicts) <= 50


def doubled(times, first, step, last):
    """`step` makes each value from the one before, which it calls X."""
    body = last
    for _ in range(times):
        body = f"cel.bind(X, {step}, {body})"
    return f"cel.bind(X, {first}, {body})"


HUNDRED = str(list(range(100)))
COSTLY = {
    "nested macros": f"{HUNDRED}.all(a, {HUNDRED}.all(b, {HUNDRED}.all(c, true)))",
    "macros that fail": f"{HUNDRED}.all(a, {HUNDRED}.all(b, {HUNDRED}.all(c, 1 / 0 == 1))) || true",
    "a list that shares its halves": doubled(40, "[1]", "[X, X]", "X == X"),
    "a map that shares its halves": doubled(40, "{}", "{1: X, 2: X}", "X == X"),
    "a growing list": doubled(40, "[1]", "X + X", "size(X) > 0"),
    "a growing string": doubled(40, "'a'", "X + X", "size(X) > 0"),
    "replace": doubled(6, "'aaaaaaaa'", "X.replace('a', X)", "size(X) > 0"),
    "join": doubled(15, "'a'", "X + X", "X.split('').join(X) == ''"),
    "sets": doubled(10, "[1]", "X + X", "sets.contains(X + [2], X.map(x, 2))"),
    "a search backwards": doubled(15, "'a'", "X + X", "(X + X).lastIndexOf(X + 'b' + X) > 0"),
    "a large pattern": r"'a'.matches(r'\pL{300}')",
    "many classes": "'a'.matches(r'" + r"\pL" * 3000 + "')",
    "many patterns": f"{HUNDRED}.exists(n, 'a'.matches(r'\\pL{{5}}' + string(n)))",
    "many matches": doubled(14, "'a'", "X + X", "size(X.findAll('a*b|a')) > 0"),
    "deep nesting": "(" * 5000 + "true" + ")" * 5000,
}


@pytest.mark.parametrize("expression", COSTLY.values(), ids=COSTLY)
def test_a_costly_selector_is_cut_off(expression):
    selector, errors = Selector(expression), []
    work = calls_made(lambda: errors.append(verdict(selector, gpu())))
    assert errors[0].startswith(f"Berth cannot evaluate `{expression[:100]}")
    assert errors[0].endswith("it takes too much work; make it simpler")
    assert work < 10 * selectors.MOST_STEPS


@pytest.mark.parametrize("name", ["a growing list", "a growing string", "replace", "join"])
def test_a_costly_selector_is_cut_off_before_it_takes_the_memory(name):
    tracemalloc.start()
    try:
        verdict(Selector(COSTLY[name]), gpu())
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_a_verdict_near_the_limit_does_not_depend_on_the_devices_before():
    selector = Selector(f"{HUNDRED}.all(a, [1, 2, 3, 4, 5, 6].all(b, {GPU}.uuid != ''))")
    assert {verdict(selector, gpu(uuid=f"u{index}")) for index in range(20)} == {True}


def test_a_device_that_makes_a_selector_too_costly_spoils_it_for_no_other():
    selector = Selector(f"{GPU}.uuid != 'odd' || {COSTLY['nested macros']}")
    assert "too much work" in verdict(selector, gpu(uuid="odd"))
    assert verdict(selector, gpu(uuid="plain")) is True


def test_a_verdict_does_not_depend_on_the_patterns_that_others_have_used():
    patterns = [rf"'a'.matches(r'\pL{{5}}{index}')" for index in range(40)]
    cold = verdict(Selector(" || ".join(patterns)), gpu())
    assert {verdict(Selector(each), gpu()) for each in patterns} == {False}
    assert "too much work" in cold
    assert verdict(Selector(" || ".join(patterns)), gpu()) == cold


def test_a_version_beyond_64_bits_fails_a_selector_that_does_not_read_it():
    selector = Selector("true")
    assert verdict(selector, gpu(v=Version(f"{2**64 - 1}.0.0"))) is True
    assert verdict(selector, gpu(v=Version(f"{2**64}.0.0"))).startswith("attribute v: parse")


def test_a_long_list_of_devices_is_not_costly():
    names = [f"GPU-{index:08}-06c0-7d70-1a51-e59b25b2c16c" for index in range(200)]
    for expression in (
        f"{GPU}.uuid in {names}",
        f"{GPU}.uuid.matches('(?i){'|'.join(names)}')",
        f"{names}.exists(name, {GPU}.uuid.lowerAscii() == name.lowerAscii())",
    ):
        matches = partial(verdict, Selector(expression))
        assert {matches(gpu(uuid=name)) for name in names} == {True}


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("true || '%d'.format([1]) == '1'", "the function format is not supported"),
        ("devices.driver == 'a' || true", "the name devices is not known"),
        ("device.driver = 'a'", "the syntax at character 15 is wrong or not supported"),
        (r"'\q' == ''", "the syntax at character 1 is wrong or not supported"),
        (f"1.0 < {2**64}", "the syntax at character 7 is wrong or not supported"),
        ("[1].all(a.b, true)", "the variable of a macro must be a simple name"),
        ("isQuantity('1e999999999')", "a quantity of over 100 digits is not supported"),
    ],
)
def test_a_refusal_quotes_the_selector(expression, reason):
    assert verdict(Selector(expression), gpu()) == f"Berth cannot evaluate `{expression}`: {reason}"


def test_join():
    """The API server of Kubernetes 1.34 finds it too costly, so it cannot be compared."""
    assert Selector("['a', 'b'].join('|') == 'a|b' && ['a', 'b'].join() == 'ab'").matches(gpu())


WORDS = [
    *"()[]{}.,?:!-+*/%<'\"\\",
    *("==", "||", " in ", "1", "2u", "0.5", "1e999", "9" * 30, "'a'", "b'a'", "null", "true", "x"),
    *("device", GPU, ".all(x,", ".map(", "has(", "cel.bind(x,", "size(", ".orValue(", "int("),
    *("optional.none()", "[]", "{}", ".sum()", "dyn(", "type(", "\ud800"),
]


def test_any_text_gets_a_verdict_or_a_selector_error():
    """Manifests for `explain` and `simulate` have not passed the API server."""
    dice = random.Random(0)
    for _ in range(5000):
        expression = "".join(dice.choices(WORDS, k=dice.randint(0, 5)))
        assert isinstance(verdict(Selector(expression), gpu(a=1)), bool | str)


def test_re2_is_loaded_only_for_a_pattern():
    code = "import sys, scheduler.plugins.devices.cel; sys.exit('re2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
