"""How the engine's cost grows with what tenants control. In memory, with no API server.

A line is a scene that is played at a size n and at 10n. It meets the target if the CPU and the
memory grow at most twelvefold, the loop is never held for over 100 ms, and the outcome is right.

- **The input** grows tenfold, in a pair too. So only a few pods carry the many terms, keys or
  volumes: if all did, the input would grow a hundredfold.
- **Nodes** are the operator's dimension. They are the same at both sizes unless a line says
  otherwise. Loading them, and the pods that fill them, is not measured.
- **Fixed cost** would flatter a ratio. A third run, at size 1, shows it, and it is subtracted.
- **The store** and the manifests are not the scheduler's, and count as neither time nor memory.
- **The clock** skips waits and follows the scheduler's CPU time, so timeouts and turns are real.
"""
