"""Removes the fields that may be secret, and do not affect scheduling, from a snapshot."""

import re
from typing import Any, Final

from scheduler.explain import keys
from scheduler.model.nomination import WAITS_ON
from scheduler.offline.store import Manifest

# Probes and lifecycle hooks hold commands and headers, and a status holds termination messages.
# So containers keep only these fields, and a field that Kubernetes adds later stays out.
_OF_A_CONTAINER: Final = frozenset(
    [
        "name",
        "image",
        "resources",
        "allocatedResources",
        "ports",
        "restartPolicy",
        "restartPolicyRules",
    ]
)
_OF_A_MOUNT: Final = frozenset(["name", "bindMountOptions"])
_CONTAINER_LISTS: Final = re.compile(r"(c|initC|ephemeralC)ontainer(s|Statuses)")
_DROPPED: Final = frozenset(["managedFields", "env", "envFrom", "command", "args"])
_FOR_STORAGE_DRIVERS: Final = frozenset(
    ["parameters", "options", "mountOptions", "volumeAttributes", "attachmentMetadata", "gitRepo"]
)
_DATA: Final = frozenset(["data", "binaryData", "stringData"])
_LABEL_MAPS: Final = re.compile(r".*([lL]abels|[sS]elector)")

# Deployment tools keep a copy of the whole object in an annotation, some of them compressed.
# A `change-cause` holds a command line, such as that of `kubectl set env`.
_NAMES_A_COPY: Final = re.compile(r"applied|original|last-handled|change-cause", re.IGNORECASE)
_HOLDS_A_COPY: Final = re.compile(r'\b(env|command|args)\\*"?\s*:')
_ENV_AS_A_LABEL: Final = re.compile(r'"env"\s*:\s*"[\w.-]{0,63}"')
"""Matches `env` as a label key, as in the selectors that some plugins read from annotations."""
_HOLDS_DATA: Final = re.compile(r'\b(data|binaryData|stringData)\\*"?\s*:')


def scrubbed(manifest: Manifest) -> Manifest:
    """Removes possibly secret fields at any depth, even in the pod templates of unknown kinds.

    A ConfigMap's data is kept whole. Use `without_data` to drop it.
    """
    group = manifest["apiVersion"].rpartition("/")[0]
    if group == "resource.k8s.io":
        return dict(_without_drivers_data(manifest))
    is_built_in = group in ("", "apps", "storage.k8s.io")
    clean: Manifest = _scrub(manifest, is_built_in)
    return clean


def without_data(manifest: Manifest) -> Manifest:
    """Drops the free-form data of an object of any kind, and of the objects that it embeds."""
    bare: Manifest = _without_data(manifest)
    if bare != manifest and (annotations := bare["metadata"].get("annotations")):
        kept = {key: text for key, text in annotations.items() if not _HOLDS_DATA.search(text)}
        bare["metadata"]["annotations"] = kept
    return bare


def _without_drivers_data(value: Any) -> Any:
    """Removes only drivers' own data from a DRA object, since attributes may have any name."""
    match value:
        case list():
            return [_without_drivers_data(each) for each in value]
        case {"opaque": dict(opaque)} if "driver" in opaque:
            return {**value, "opaque": {"driver": opaque["driver"], "parameters": {}}}
        case {"driver": str(), "pool": str(), "device": str()}:  # a device in a claim's status
            return {k: v for k, v in value.items() if k not in ("data", "networkData")}
        case dict():
            return {
                name: _scrub(each, False) if name == "metadata" else _without_drivers_data(each)
                for name, each in value.items()
            }
    return value


def _without_data(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_data(each) for each in value]
    if not isinstance(value, dict):
        return value
    dropped = _DATA if _type_of(value) else ()
    return {name: _without_data(each) for name, each in value.items() if name not in dropped}


def _type_of(value: dict[str, Any]) -> tuple[Any, Any] | None:
    """The API version and the kind, if the value is a Kubernetes object."""
    return (value["apiVersion"], value["kind"]) if value.keys() >= {"apiVersion", "kind"} else None


def _scrub(value: Any, may_be_storage: bool) -> Any:
    if isinstance(value, list):
        return [_scrub(each, may_be_storage) for each in value]
    if not isinstance(value, dict):
        return value
    clean = {
        name: _field(name, each, may_be_storage)
        for name, each in value.items()
        if name not in _DROPPED and not (may_be_storage and name in _FOR_STORAGE_DRIVERS)
    }
    match _type_of(value):
        case ("v1", "ConfigMap"):  # its keys are the user's, and may be `env` or `args`
            return clean | {name: value[name] for name in _DATA if name in value}
        case ("v1", "Secret"):  # inside a custom resource
            return _without_data(clean)
    return clean


def _field(name: str, value: Any, may_be_storage: bool) -> Any:
    if isinstance(value, list) and _CONTAINER_LISTS.fullmatch(name):
        return [_container(each) for each in value]
    if isinstance(value, dict) and all(isinstance(each, str) for each in value.values()):
        if name == "annotations":
            own = dict(keys.without_results(value))
            if WAITS_ON in value:  # the meaning of `nominatedNodeName` depends on this annotation
                own[WAITS_ON] = value[WAITS_ON]
            return {key: text for key, text in own.items() if not _is_a_copy(key, text)}
        if _LABEL_MAPS.fullmatch(name):  # `env` is a common label
            return value
    return _scrub(value, may_be_storage or name == "volumes")


def _container(container: Any) -> Any:
    if not isinstance(container, dict):
        return container
    kept = {name: value for name, value in container.items() if name in _OF_A_CONTAINER}
    mounts = container.get("volumeMounts")
    if isinstance(mounts, list) and (relevant := list(filter(_needs_a_feature, mounts))):
        kept["volumeMounts"] = [
            {k: v for k, v in each.items() if k in _OF_A_MOUNT} for each in relevant
        ]
    return kept


def _needs_a_feature(mount: Any) -> bool:
    return isinstance(mount, dict) and "bindMountOptions" in mount


def _is_a_copy(key: str, text: str) -> bool:
    return bool(_NAMES_A_COPY.search(key) or _HOLDS_A_COPY.search(_ENV_AS_A_LABEL.sub("", text)))
