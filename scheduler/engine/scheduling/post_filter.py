"""Runs the PostFilter plugins after a decision in which no node fitted."""

from scheduler.engine.framework.held_room import KEPT_OUT_BY
from scheduler.engine.framework.hooks import HookError
from scheduler.engine.framework.profile import Profile
from scheduler.engine.scheduling.claims import claims_of_nominee
from scheduler.engine.settings import has_hook
from scheduler.sdk import Code, Decision, Failure, Nomination, Rejected


async def post_filter(profile: Profile, decision: Decision) -> str | None:
    """Runs PostFilter, and adds the plugins' messages to the failure.

    Returns the node to nominate, "" to clear the pod's nomination, or None to keep it. The
    decision gets the claims that the pod would make on that node.
    """
    with profile.timed("PostFilter") as timed:
        nominated, words = await _run(profile, decision)
        timed.status = Code.SUCCESS if nominated else Code.UNSCHEDULABLE
    failure = decision.failure
    assert failure is not None
    in_dry_runs = dict.fromkeys(decision.cycle.get(KEPT_OUT_BY) or (), Code.UNSCHEDULABLE)
    decision.failure = Failure(
        f"{failure.message} {', '.join(words)}" if words else failure.message,
        {**post_filter_plugins(profile), **in_dry_runs, **(failure.rejected_by or {})},
        failure.condition,
    )
    for hook in profile.after_post_filter:
        hook.notify(decision.cycle, decision)
    kept = profile.handle.nominated_node(decision.pod)
    if nominated is None and decision.verdicts and kept and not decision.verdicts.is_curable(kept):
        return ""
    if node_name := kept if nominated is None else nominated:
        decision.claims = claims_of_nominee(profile, decision.cycle, node_name)
    return nominated


def post_filter_plugins(profile: Profile) -> dict[str, Code]:
    """Returns the PostFilter plugins whose wake-ups should retry a failed pod."""
    helpers = [type(profile.plugins[hook.plugin]) for hook in profile.post_filter]
    held_back = profile.preemptors if profile.limits.within_budgets else set()
    listening = (each for each in helpers if has_hook(each, "wake_ups") or each.name in held_back)
    return {each.name: Code.UNSCHEDULABLE for each in listening}


async def _run(profile: Profile, decision: Decision) -> tuple[str | None, list[str]]:
    """Returns the nomination, and the message of the deciding plugin or else of all plugins."""
    nominated = None
    reasons: list[str] = []
    for hook in profile.post_filter:
        try:
            result = await hook.awaited(decision.cycle, decision)
        except HookError as error:
            return None, [str(error)]  # the pod still counts as unschedulable
        match result:
            case Nomination(None, message):
                nominated = ""
                reasons.append(message)
            case Nomination(node_name, message):
                return node_name, [message] if message else []
            case Rejected(reason, Code.UNRESOLVABLE):
                return None, [reason]
            case Rejected(reason):
                reasons.append(reason)
    return nominated, list(filter(None, reasons))
