"""`berth demo`: a few nodes, a mixed workload, two teams, and what Berth made of them."""

from scheduler.sandbox.demo.run import run_demo

__all__ = ["run_demo"]
