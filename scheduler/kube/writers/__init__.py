"""The scheduler's writes: Bindings, pod conditions and Events."""
