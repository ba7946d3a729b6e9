"""Finds nodes for a whole gang, and makes room when there are none.

Members go through the profile's filters and scores one after another, starting with the member that
has the fewest possible nodes. If that fails, a second pass packs unlike members onto the fullest
nodes, and then a bounded search tries other nodes and orders. If the gang still does not fit, it
preempts, or else has room held while pods finish.

With a preferred topology, the gang first tries a single domain of the narrowest level, and then of
each wider level. Inside that domain it takes the fewest narrower domains, level by level. Among
equal domains it takes the one with the least to spare, which leaves large domains whole.
"""
