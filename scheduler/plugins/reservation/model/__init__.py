"""The Reservation resource, and the pod that its template describes."""
