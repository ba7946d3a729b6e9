"""The scheduling queue, which holds pending pods and decides when to retry them."""
