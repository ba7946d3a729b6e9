"""Creates the pods and volume claims of StatefulSets."""

from collections.abc import Iterator, Sequence
from functools import partial

from scheduler.model.frozen import Frozen
from scheduler.offline.admission.volume_claims import volume_claim
from scheduler.offline.store import Manifest
from scheduler.offline.workloads.reader import Count, Part, PodSet, Source, Template


class _Ordinals(Frozen, frozen=True):
    start: Count = 0


class _Spec(Frozen, frozen=True):
    template: Template
    replicas: Count = 1
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[Template, ...] = ()


class _Fields(Frozen, frozen=True):
    spec: _Spec


def read(source: Source) -> Iterator[Part]:
    spec = source.read(_Fields).spec
    yield PodSet(
        source.name,
        range(spec.ordinals.start, spec.ordinals.start + spec.replicas),
        spec.template,
        "spec.template",
        source.manifest,
        {"controller-revision-hash": f"{source.name}-{spec.template.revision}"},
        finish=partial(give_identity, source.name, spec.volume_claim_templates),
    )


def give_identity(
    set_name: str, claim_templates: Sequence[Template], pod: Manifest, ordinal: str
) -> list[Manifest]:
    name = f"{set_name}-{ordinal}"
    pod["metadata"]["labels"] |= {
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": ordinal,
    }
    specs = {each.metadata.name: each.spec for each in claim_templates}
    if specs:
        own = [{"name": n, "persistentVolumeClaim": {"claimName": f"{n}-{name}"}} for n in specs]
        others = (each for each in pod["spec"].get("volumes", ()) if each["name"] not in specs)
        pod["spec"] = {**pod["spec"], "volumes": [*own, *others]}
    return [volume_claim(pod, f"{volume}-{name}", spec) for volume, spec in specs.items()]
