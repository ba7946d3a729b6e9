"""Tells `berth explain` a quota's figures, and what would bring a pod within each limit."""

from collections.abc import Sequence
from typing import Any, Final

from scheduler.plugins.elastic_quota import limits
from scheduler.plugins.elastic_quota.charge import PREEMPTIBLE
from scheduler.plugins.elastic_quota.claims import charge_to_place
from scheduler.plugins.elastic_quota.limits import Breach, Limit
from scheduler.plugins.elastic_quota.quota import Quota, Use, amount_of
from scheduler.plugins.elastic_quota.tree import Tree
from scheduler.sdk import (
    AboutPod,
    AboutRejection,
    Cycle,
    Edit,
    Explanation,
    Handle,
    Pod,
    Question,
    Slot,
    View,
    format_quantity,
    is_extended,
)

_ABOUT_LIMITS: Final = Slot[Explanation]("what ElasticQuota says of the pod's limits")


def explanation(question: Question, tree: Tree, handle: Handle) -> Explanation | None:
    match question:
        case AboutRejection(cycle, later=later):
            if cycle.get(_ABOUT_LIMITS) is None:  # a limit is the same for every node
                cycle[_ABOUT_LIMITS] = _about_limits(cycle, later, tree, handle)
            return cycle[_ABOUT_LIMITS]
        case AboutPod(pod, None) if not (pod.node_name or pod.stand_in_of):
            return _about_pending(pod, tree, handle.cluster)
    return None


def _about_pending(pod: Pod, tree: Tree, cluster: View) -> Explanation | None:
    charge, use = charge_to_place(cluster, pod), tree.use(cluster)
    quota, refusal = tree.membership(charge.account)
    if refusal or quota is tree.root:
        return None
    named = [each for each in charge.amounts if each in quota.guarantee or each in quota.terms.max]
    uses = f", which uses {' and '.join(_use_of(quota, r, use) for r in named)}" if named else ""
    unmet = limits.unmet_guarantee(quota, charge.amounts, use)
    return Explanation(
        notes=[f"It is charged to {quota}{uses}."], causes=[f"Its {unmet}."] if unmet else []
    )


def _use_of(quota: Quota, resource: str, use: Use) -> str:
    bounds = {"guaranteed": quota.guarantee, "max": quota.terms.max}
    given = (
        f"{k} {format_quantity(resource, v[resource])}" for k, v in bounds.items() if resource in v
    )
    return f"{amount_of(resource, use((quota, resource)))} ({', '.join(given)})"


def _about_limits(cycle: Cycle, later: Sequence[Pod], tree: Tree, handle: Handle) -> Explanation:
    view = handle.with_nominees(cycle)
    charge, use = charge_to_place(view, cycle.pod), tree.use(view)
    quota, refusal = tree.membership(charge.account)
    if refusal:
        return Explanation(causes=[f"No node would help, since {refusal}."])
    found = limits.breaches_of(charge, quota, use)
    peers = [charge_to_place(view, pod) for pod in later if tree.quota_of(pod) is quota]
    whom = f"It and the {len(peers):,} pod(s) after it" if peers else "It"
    causes = []
    for each in found:
        figures = limits.rejection([each], use).reason
        wanted = each.wanted + sum(peer.amounts.get(each.resource, 0) for peer in peers)
        causes.append(
            f"{figures[0].upper()}{figures[1:]}. "
            f"{whom} would be within that limit if {_remedy(each._replace(wanted=wanted))}."
        )
    # Fewer devices would change the job, so suggest that only if waiting cannot help.
    shrinking = [e.resource for e in found if e.wanted > e.limit or not is_extended(e.resource)]
    return Explanation(
        causes=causes,
        lacks=dict.fromkeys(each for each in shrinking if each in cycle.pod.requests),
        edits=[_REMOVE_LABEL] if any(each.kind is Limit.NON_PREEMPTIBLE for each in found) else [],
    )


def _remedy(breach: Breach) -> str:
    kind, quota, resource, limit, used, wanted, kept = breach
    needed = used + wanted + kept
    if kind is Limit.UNLENT:
        by_admin = (
            f"the quotas that keep idle {resource} lent {amount_of(resource, needed - limit)}"
        )
    else:
        bound = "max" if kind is Limit.MAX else "min"
        by_admin = f"the {bound} of {quota} were raised to {amount_of(resource, needed)}"
    if needed - limit > used:
        return by_admin
    return f"pods that use {amount_of(resource, needed - limit)} of it ended, or if {by_admin}"


def _remove_label(pod: dict[str, Any]) -> None:
    pod["metadata"].get("labels", {}).pop(PREEMPTIBLE, None)


_REMOVE_LABEL: Final = Edit(f"remove the label {PREEMPTIBLE}", _remove_label)
