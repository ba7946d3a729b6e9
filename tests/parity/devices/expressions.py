"""Random selectors, in the shorthand of selectors.txt.

Each has the types that the API server demands. An attribute may stand wherever a value does, so
that functions also meet values of the wrong type.
"""

import re

from tests.parity.devices.selector_oracle import ATTRIBUTES

_NAMES = [name for name in ATTRIBUTES if "/" not in name]
_AMOUNTS = ("0", "1", "-1", "1500m", "1.5", "80Gi", "81920Mi", "1.5Gi", "9E", "1e3", "0.1n", "1k")
_LEAVES = {
    "bool": ("true", "false", "ATTR.healthy", "has(ATTR.index)", "has(ATTR.nothing)"),
    "int": ("0", "1", "2", "3", "-1", "7", "9223372036854775807", "ATTR.index", "ATTR.one"),
    "uint": ("0u", "3u", "18446744073709551615u"),
    "double": ("0.0", "3.0", "-2.5", "1e6", "1e-7", "9007199254740992.0"),
    "string": ("''", "'a'", "'gpu'", "'é, É'", "' 42'", "'1.0'", "ATTR.type", "ATTR.productName"),
    "pattern": ("'^g'", "'[0-9]+'", "'a*'", "'(?i)NV|pu$'", "''", r"'\\b'", "'.'"),
    "version": (
        *("ATTR.driverVersion", "ATTR.firmware", "semver('550.54.15+a')", "semver('v1', true)"),
        *(f"semver('1.0.0-{each}')" for each in ("rc.2", "rc.11", "rc.b", "1", "rc")),
    ),
    "quantity": ("CAP.memory", "CAP.share", *(f"quantity('{each}')" for each in _AMOUNTS)),
    "list": ("[1, 2, 3]", "[0]", "[3, 3, -1]"),
    "optional": ("ATTR.?index", "ATTR.?nothing", "device.attributes[?'nowhere'].x"),
    "order": ("<", "<=", ">", ">="),
    "equality": ("==", "!="),
    "arithmetic": tuple("+-*/%"),
    "comparison": ("isLessThan", "isGreaterThan"),
}
_RULES = {
    "bool": (
        *("($bool && $bool)", "($bool || $bool && $bool)", "!$bool", "($bool ? $bool : $bool)"),
        *(f"(${each} $order ${each})" for each in ("int", "string", "double", "any")),
        *(f"(${each} $equality ${each})" for each in ("int", "string", "bool", "any", "list")),
        *("($int $order $double)", "($uint $order $int)", "($any $equality $version)"),
        *("($version == $version)", "($quantity == $quantity)", "$quantity.isInteger()"),
        *("$version.$comparison($version)", "$quantity.$comparison($quantity)"),
        *("($int in $list)", "($any in ['gpu', 'a'])", "($string in ATTR)", "($any in [$any])"),
        *("$string.contains($string)", "$string.startsWith($string)", "$string.matches($pattern)"),
        *("isQuantity($string)", "isSemver($string, $bool)", "$optional.hasValue()"),
        *("$list.all(x, x $order $int)", "$list.exists(x, $int / x == 1 || $bool)"),
        *("$list.exists_one(i, x, x $order i)", "sets.intersects($list, $list)"),
        "cel.bind(y, $int, $bool || y > $int)",
    ),
    "int": (
        *("($int $arithmetic $int)", "($int $arithmetic $int $arithmetic $int)", "-($int)"),
        *("size($string)", "$list.size()", "$list[$int]", "$list.sum()", "$list.max()"),
        *("$string.indexOf($string, $int)", "$string.lastIndexOf($string, $int)"),
        *("$string.lastIndexOf($string)", "$list.lastIndexOf($int)", "($bool ? $int : $int)"),
        *("size($string.split($string, $int))", "size($string.findAll($pattern, $int))"),
        *("int($any)", "int($double + 0.0)", "$optional.orValue($int)", "$version.minor()"),
        *("$version.compareTo($version)", "$quantity.asInteger()", "sign($quantity)"),
    ),
    "uint": ("($uint $arithmetic $uint)", "uint($int + 0)"),
    "double": (
        *("($double / $double)", "($double * $double - $double)", "double($any)"),
        *("double($int)", "$quantity.asApproximateFloat()"),
    ),
    "string": (
        *("($string + $string)", "$string.lowerAscii()", "$string.upperAscii()", "$string.trim()"),
        *("$string.charAt($int)", "$string.substring($int)", "$string.substring($int, $int)"),
        *("$string.replace($string, $string, $int)", "$string.find($pattern)"),
    ),
    "quantity": ("$quantity.add($quantity)", "$quantity.sub($quantity)", "$quantity.add($int)"),
    "list": (
        *("[$int + 0, $int + 0]", "($list + $list)", "$list.map(x, x * $int)"),
        *("$list.filter(x, x $order $int)", "$list.transformList(i, x, $bool, i - x)"),
    ),
    "optional": ("$optional.or($optional)", "$list[?$int]", "$optional.optMap(x, x + $int)"),
}
_HOLE = re.compile(r"\$([a-z]+)")


def selector(dice):
    kind = dice.one("bool", "bool", "bool", "int", "int", "string", "double")
    expression = _write(dice, kind, dice.randint(1, 3))
    return expression if kind == "bool" else f"show {expression}"


def _write(dice, kind, depth):
    if kind == "any" or (kind in ("bool", "int", "string", "version") and dice.chance(0.03)):
        return f"ATTR.{dice.one('nothing', *_NAMES)}"
    if depth <= 0 or kind not in _RULES:
        return dice.choice(_LEAVES[kind])
    rule = dice.choice(_RULES[kind])
    return _HOLE.sub(lambda hole: _write(dice, hole[1], depth - dice.randint(1, 2)), rule)
