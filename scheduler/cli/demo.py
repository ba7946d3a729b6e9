"""Defines `berth demo`, which runs a small workload on a local cluster."""

import click

from scheduler.cli.help_sections import CommandWithSections


@click.command(
    cls=CommandWithSections,
    sections={
        "Environment variables": {
            "BERTH_SANDBOX_KUBERNETES": "The version of Kubernetes to download, such as 1.32.",
            "BERTH_SANDBOX_BIN": "A folder of programs to use instead of downloading them. It must "
            "hold etcd and kube-apiserver, and for --keep also kubectl and "
            "kube-controller-manager.",
        },
        "Exit codes": {
            "0": "The demo ran to its end, or you stopped --keep with Ctrl-C.",
            "1": "A program could not be downloaded or started, or it stopped early.",
            "2": "A flag is wrong.",
        },
    },
)
@click.option("--keep", is_flag=True, help="Leave the cluster and its web page up, until Ctrl-C.")
def demo(keep: bool) -> None:
    """Schedule a small workload on a real local cluster.

    The command starts etcd and kube-apiserver on loopback, and leaves your own clusters alone. The
    first run downloads about 600 MB of programs from conda-forge into your cache folder.

    With `berth demo --keep` you can apply the manual's examples. The cluster has Berth's custom
    resources, the controllers for workloads, a node with eight nvidia.com/gpu, a node with four
    devices of the class gpu.nvidia.com, and quotas in the namespaces vision and speech. Pods become
    Running, but no container runs, so no Job ends by itself. Some examples use the same names, so
    delete one before you apply the next.
    """
    from scheduler.sandbox.demo import run_demo

    run_demo(keep=keep)
