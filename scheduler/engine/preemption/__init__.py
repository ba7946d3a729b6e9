"""The handle's services for preemption: finding victims, and evicting them.

Lone pods, gangs, Reservations, quotas and users' plugins all take these steps:

waiting, history            wait for the pod's last victims, and pause after rounds without a bind
shortlist                   rule nodes out with arrays, and order the rest
search, ranking, dry_runs   take all eligible pods off a batch of nodes, and put them back in turn
trimming                    spare the victims that a plan turns out not to need
guard, evictor              check vetoes, limits and the pause, and then delete the victims
"""
