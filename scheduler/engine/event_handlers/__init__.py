"""Applies the informers' events to the cache, the queue and the binding cycles."""
