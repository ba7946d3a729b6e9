"""Defines `berth hand-back`, which moves pending pods to another scheduler."""

from pathlib import Path

import click

from scheduler.cli.options import context_option, kubeconfig_option, namespace_of
from scheduler.offline.text import printable


@click.command()
@click.option(
    "-n", "--namespace", metavar="NAME", callback=namespace_of, help="The namespace of the pods."
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Take the pods of every namespace.")
@click.option(
    "--scheduler",
    default="berth",
    show_default=True,
    metavar="NAME",
    help="The scheduler name that the pending pods have now.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@kubeconfig_option
@context_option
def hand_back(
    namespace: str | None,
    all_namespaces: bool,
    scheduler: str,
    dry_run: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Move the pods that wait for Berth to another scheduler.

    A pod's scheduler name cannot change, so this command deletes each pending pod whose controller
    will replace it with a pod for another scheduler. Remove the namespace's label
    scheduler.berth/scheduler-name first. A pod that is bound in the meantime keeps running.

    The pods of Deployments, ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets and Jobs
    can be replaced. Other pods are kept and listed with what to do, and the exit code is then 1.

    Berth need not be running. You need permission to read pods, namespaces, the pods' controllers
    and ControllerRevisions, and to patch and delete pods.
    """
    import asyncio

    from scheduler.kube import connect
    from scheduler.kube.hand_back.pods import HandBack

    if bool(namespace) == all_namespaces:
        raise click.UsageError("give either --namespace or --all-namespaces")
    done = "would be deleted" if dry_run else "deleted"

    async def run() -> tuple[int, int]:
        deleted = left = 0
        async with connect(kubeconfig, context=context) as client:
            async for pod, obstacle in HandBack(client, scheduler, dry_run).run(namespace or ""):
                outcome = f"left, since {obstacle}" if obstacle else f"{done}, to be replaced"
                click.echo(printable(f"{pod}: {outcome}"))
                deleted, left = deleted + (not obstacle), left + bool(obstacle)
        return deleted, left

    deleted, left = asyncio.run(run())
    click.echo(f"Pods pending under {printable(scheduler)}: {deleted:,} {done}, {left:,} left.")
    if left:
        raise SystemExit(1)
