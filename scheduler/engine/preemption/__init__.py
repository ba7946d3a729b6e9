"""Preemption: finding victims and evicting them.

Single pods, gangs, Reservations, quotas and users' plugins all take these steps:

1. `waiting` waits for earlier victims, and `history` pauses a pod that evicts without being bound.
2. `shortlist` excludes and orders nodes with array operations.
3. `search`, `ranking` and `dry_runs` remove a node's eligible pods, and put them back one by one.
4. `trimming` spares the victims that a plan turns out not to need.
5. `guard` checks vetoes, limits and the pause, and `evictor` deletes the victims.
"""
