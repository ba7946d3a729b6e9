"""`berth demo`."""

import click


@click.command()
@click.option("--keep", is_flag=True, help="Leave the cluster and its web page up, until Ctrl-C.")
def demo(keep: bool) -> None:
    """Schedule a small workload on a real local cluster.

    It starts etcd and kube-apiserver on loopback, and leaves your own clusters alone. The first run
    downloads them from conda-forge into your cache folder.
    """
    from scheduler.sandbox.demo import run_demo

    run_demo(keep=keep)
