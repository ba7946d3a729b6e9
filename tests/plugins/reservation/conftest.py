import pytest

from scheduler.model.errors import ApiError
from scheduler.offline.writer import MemoryWriter


@pytest.fixture
def faults(monkeypatch):
    """What befalls the next status writes: None, `refused`, or `unanswered` though carried out."""
    planned, request = [], MemoryWriter.request

    async def faulty(self, method, *args, **options):
        fault = planned.pop(0) if planned and method == "PATCH" else None
        reply = None if fault == "refused" else await request(self, method, *args, **options)
        if fault:
            raise ApiError(fault, 403 if fault == "refused" else 0)
        return reply

    monkeypatch.setattr(MemoryWriter, "request", faulty)
    return planned


@pytest.fixture
def no_success():
    """No Reservation can be made Succeeded, until `undo`."""
    request = MemoryWriter.request

    async def refusing(self, method, path, body=None, **options):
        if method == "PATCH" and body["status"].get("phase") == "Succeeded":
            raise ApiError("refused", 403)
        return await request(self, method, path, body, **options)

    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(MemoryWriter, "request", refusing)
        yield patches
