"""YAML as Kubernetes reads it."""

import json
import math
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Final, NoReturn

import yaml

from scheduler.model.files.text import DocumentError

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader  # like Kubernetes, it takes tabs between tokens

NO_BREAK_SPACE: Final = "\N{NO-BREAK SPACE}"
RETYPE_SPACES: Final = "has a no-break space, as from a web page: retype its spaces"

_TAG: Final = "tag:yaml.org,2002:"
_MERGE: Final = _TAG + "merge"
_PLAIN_SCALARS: Final = {
    "null": "~|null|Null|NULL|",
    "bool": "[yYnN]|yes|Yes|YES|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "int": "[-+]?(0b[01_]+|0x[0-9a-fA-F_]+|0o?[0-7_]+|0|[1-9][0-9_]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]+)?",
    "merge": "<<",
}
_LONGEST_INTEGER: Final = 100


class StrictLoader(SafeLoader):
    """Unlike in PyYAML, `1e3` is a number, dates and `1:30` are text, and a key cannot repeat."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(f"({form})$")) for tag, form in _PLAIN_SCALARS.items()]
    }

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # how PyYAML fails on `!!int many`
            value = _quoted(node.value) if isinstance(node.value, str) else "this"
            problem = f"{value} is not a valid {node.tag.removeprefix(_TAG)}"
            raise DocumentError(problem, node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key, value in _pairs(node):
            if not isinstance(key, yaml.ScalarNode):
                raise DocumentError(_not_text(node), key.start_mark)
            if key.value[:1] == NO_BREAK_SPACE:  # it looks like indentation, and is none
                raise DocumentError(f"the line {RETYPE_SPACES}", key.start_mark)
            if key.value in mapping:
                self.on_repeat(node, key)
            mapping[key.value] = self.construct_object(value, deep)
        return mapping

    def on_repeat(self, mapping: yaml.MappingNode, key: yaml.ScalarNode) -> None:
        raise DocumentError(repeated(key.value), key.start_mark)

    def construct_bool(self, node: yaml.ScalarNode) -> bool:
        return {"y": True, "n": False, **self.bool_values}[node.value.lower()]

    def construct_int(self, node: yaml.ScalarNode) -> int | str:
        """Beyond 64 bits, Go reads decimal digits as a float and other digits as text."""
        text = self.construct_yaml_str(node)
        if len(text) <= _LONGEST_INTEGER and abs(number := self.construct_yaml_int(node)) < 2**64:
            return int(number)
        is_decimal = re.fullmatch(_PLAIN_SCALARS["float"], text)
        return self.construct_float(node) if is_decimal else text

    def construct_float(self, node: yaml.ScalarNode) -> Any:
        """Kubernetes reads YAML by way of JSON, in which 5.0 becomes 5."""
        number = self.construct_yaml_float(node)
        if not math.isfinite(number):  # such as the commit 1234e567
            return node.value
        return int(number) if number.is_integer() else number

    def construct_binary(self, node: yaml.ScalarNode) -> str:
        return self.construct_yaml_binary(node).decode(errors="replace")

    def refuse_tag(self, node: yaml.Node) -> NoReturn:
        problem = "not valid YAML for Kubernetes: if the value starts with `!`, put it in quotes"
        raise DocumentError(problem, node.start_mark)


# Whatever its tags say, a document holds only what JSON could.
_CONSTRUCTORS: Final[dict[str, Any]] = {
    "null": StrictLoader.construct_yaml_null,
    "bool": StrictLoader.construct_bool,
    "int": StrictLoader.construct_int,
    "float": StrictLoader.construct_float,
    "binary": StrictLoader.construct_binary,
    "seq": StrictLoader.construct_yaml_seq,
    "map": StrictLoader.construct_yaml_map,
    **dict.fromkeys(["str", "timestamp", "merge"], StrictLoader.construct_yaml_str),
}
StrictLoader.yaml_constructors = {
    None: StrictLoader.refuse_tag,
    **{_TAG + tag: constructor for tag, constructor in _CONSTRUCTORS.items()},
}


class LenientLoader(StrictLoader):
    """The last of a repeated key wins, as in kubectl. Helm charts and `<<` rely on that."""

    def on_repeat(self, mapping: yaml.MappingNode, key: yaml.ScalarNode) -> None:
        pass


class ManifestLoader(LenientLoader):
    def on_repeat(self, mapping: yaml.MappingNode, key: yaml.ScalarNode) -> None:
        """Refuses a second `kind`: two objects without `---` would silently become one."""
        if key.value == "kind" and sum(each.value == "kind" for each, _ in mapping.value) > 1:
            raise DocumentError("a second `kind`: put a line `---` between objects", key.start_mark)


def repeated(key: str) -> str:
    return f"the key {_quoted(key)} is set twice in one mapping: remove one"


def _pairs(mapping: yaml.Node) -> Iterator[tuple[yaml.Node, yaml.Node]]:
    """Yields keys and values, merges expanded. As in Go, `<<` overrides the keys above it."""
    if not isinstance(mapping, yaml.MappingNode):
        raise DocumentError("expected a mapping", mapping.start_mark)
    for key, value in mapping.value:
        if key.tag != _MERGE:
            yield key, value
            continue
        for merged in value.value[::-1] if isinstance(value, yaml.SequenceNode) else [value]:
            yield from _pairs(merged)


def _not_text(mapping: yaml.MappingNode) -> str:
    hint = "; if this is a {{ template }}, render it first" if mapping.flow_style else ""
    return f"a key must be text{hint}"


def _quoted(text: str) -> str:
    return json.dumps(text[:80]) + ("..." if len(text) > 80 else "")
