"""Looks after a gang that has started.

When a lost member takes the gang below its minimum, the member's room is held for its replacement.
When Berth's own eviction does so, the other members are evicted too, since they would keep their
nodes without being able to work.
"""
