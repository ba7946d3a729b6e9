"""Stores the objects that plugins watch, other than pods and nodes, and updates their summaries."""

import logging
from collections.abc import Collection, Hashable, Iterable
from typing import Any, Generic

from scheduler.cache.index import Index
from scheduler.model.kind import Kind, Object, T
from scheduler.sdk import ITSELF, NODES, PODS, PluginError
from scheduler.sdk.view import S, Summary

log = logging.getLogger(__name__)

_Key = tuple[str, str]


class Subscription(Generic[S]):
    """Passes changes to one instance of a summary, even after the instance has raised."""

    def __init__(self, instance: S) -> None:
        self.instance = instance
        self.has_failed = False
        """Whether `update` has ever raised, which may have left the instance half updated."""
        self._last_taken: dict[tuple[type, str, str], Object | None] = {}
        """For each object whose latest version made `update` raise, the version before."""

    def update(self, old: Object | None, new: Object | None) -> None:
        obj = new or old
        assert obj is not None
        key = type(obj), obj.namespace, obj.name
        is_repeat = key in self._last_taken
        old = self._last_taken.pop(key, old)
        try:
            if old or new:
                self.instance.update(old, new)
        except Exception as error:
            if new:
                self._last_taken[key] = old
            if not is_repeat:
                trace = None if self.has_failed else error
                name = type(self.instance).__name__
                log.error("summary %s missed a change to %s: %r", name, obj, error, exc_info=trace)
            self.has_failed = True


class Store(Generic[T]):
    def __init__(self, kind: Kind[T]) -> None:
        self._kind = kind
        self._objects: dict[_Key, T] = {}
        self._headings: dict[_Key, frozenset[Hashable]] = {}
        self._index = Index[_Key]()
        self._has_logged_trace = False
        self.subscriptions: list[Subscription[Any]] = []

    def get(self, namespace: str, name: str) -> T | None:
        return self._objects.get((namespace, name))

    def find(self, heading: Hashable) -> Collection[T]:
        keys = self._objects if heading is ... else self._index[heading]
        return [self._objects[key] for key in keys]

    def put(self, obj: T) -> T | None:
        """Stores the object, and returns its previous version."""
        old = self._drop(obj)
        key = obj.namespace, obj.name
        self._objects[key] = obj
        if self._kind.index:
            try:
                self._headings[key] = frozenset(self._kind.index(obj))
            except Exception as error:
                trace, self._has_logged_trace = None if self._has_logged_trace else error, True
                what = f"{self._kind.name} {obj}"
                log.error("%s is left out of its index: %r", what, error, exc_info=trace)
            else:
                self._index.add(key, self._headings[key])
        self._announce(old, obj)
        return old

    def remove(self, obj: Object) -> T | None:
        if old := self._drop(obj):
            self._announce(old, None)
        return old

    def _announce(self, old: T | None, new: T | None) -> None:
        for subscription in tuple(self.subscriptions):
            subscription.update(old, new)

    def _drop(self, obj: Object) -> T | None:
        key = obj.namespace, obj.name
        self._index.remove(key, self._headings.pop(key, ()))
        return self._objects.pop(key, None)


class Stores:
    """A store for each kind, and the summaries. All views share one instance."""

    def __init__(self, kinds: Iterable[Kind[Any]]) -> None:
        self._stores = {kind: Store(kind) for kind in kinds}
        self._first: dict[type[Summary], Subscription[Any]] = {}
        """Each summary's first instance. A plugin may keep it, so it is never unsubscribed."""
        self._current: dict[type[Summary], Subscription[Any]] = {}

    def of(self, kind: Kind[T]) -> Store[T]:
        if (store := self._stores.get(kind)) is not None:
            return store
        if kind in (NODES, PODS, ITSELF):
            instead = "`nodes` or `node`" if kind is NODES else "`pods_on` or a tally"
            raise PluginError(
                f"`get`, `find` and summaries do not cover {kind.plural}: use the view's {instead}"
            )
        raise PluginError(f"{kind.plural} are not watched: name the kind in `watches`")

    def summary(self, summary: type[S]) -> S:
        """Returns the summary's instance, building one if there is none or if it has failed."""
        current = self._current.get(summary)
        if current is None or current.has_failed:
            stores = [self.of(kind) for kind in dict.fromkeys(summary.kinds)]
            fresh = Subscription(_summarize(summary, stores))
            first = self._first.setdefault(summary, fresh)
            for store in stores:
                if current and current is not first:
                    store.subscriptions.remove(current)
                store.subscriptions.append(fresh)
            current = self._current[summary] = fresh
        instance: S = current.instance
        return instance


def _summarize(summary: type[S], stores: Iterable[Store[Any]]) -> S:
    instance = summary()
    for obj in (obj for store in stores for obj in store.find(...)):
        try:
            instance.update(None, obj)
        except Exception as error:
            raise PluginError(f"summary {summary.__name__} failed on {obj}: {error!r}") from error
    return instance
