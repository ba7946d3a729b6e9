"""The admission webhook, which gives a new pod the scheduler name in the request's path."""

import base64
import logging
from collections.abc import Collection
from typing import Final

import msgspec
from aiohttp import web

from scheduler.model.decode import decode_pod
from scheduler.model.nesting import at_any_depth
from scheduler.model.pod import Pod

log = logging.getLogger(__name__)

_LARGEST_REVIEW: Final = 8 << 20
"""The API server accepts objects of 3 MiB, and other webhooks may enlarge them."""


class _Request(msgspec.Struct):
    uid: str
    operation: str
    namespace: str
    object: msgspec.Raw


class _Review(msgspec.Struct):
    request: _Request


class _Spec(msgspec.Struct, rename="camel"):
    workload_ref: object = None


class _Grouped(msgspec.Struct):
    spec: _Spec


_decode_grouped: Final = at_any_depth(msgspec.json.Decoder(_Grouped).decode)


def webhook_routes(schedulers: Collection[str], own_namespace: str) -> web.Application:
    exempt = {"kube-system", own_namespace}

    async def admit(call: web.Request) -> web.Response:
        if (scheduler := call.match_info["name"]) not in schedulers:  # as during an upgrade
            raise web.HTTPNotFound(text="this replica has no such profile")
        try:
            request, pod = _read_review(await call.read())
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview of a pod: {error}") from None
        response: dict[str, object] = {"uid": request.uid, "allowed": True}
        if request.operation == "CREATE" and request.namespace not in exempt and _is_unclaimed(pod):
            response |= _change(pod, scheduler, request.namespace)
        header = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        return web.json_response(body=msgspec.json.encode({**header, "response": response}))

    async def ready(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    app = web.Application(client_max_size=_LARGEST_REVIEW)
    app.router.add_post("/schedulers/{name}", admit)
    app.router.add_get("/readyz", ready)
    return app


@at_any_depth
def _read_review(body: bytes | msgspec.Raw) -> tuple[_Request, Pod]:
    request = msgspec.json.decode(body, type=_Review).request
    return request, decode_pod(request.object)


def _is_unclaimed(pod: Pod) -> bool:
    """Whether the pod names no scheduler or node, and is not a DaemonSet's."""
    is_daemon = any(owner.kind == "DaemonSet" for owner in pod.owners)
    return pod.scheduler_name == "default-scheduler" and not pod.node_name and not is_daemon


def _change(pod: Pod, scheduler: str, namespace: str) -> dict[str, object]:
    if problem := _why_refused(pod):
        log.info("left a pod in %s to the default scheduler: %s", namespace, problem)
        return {"warnings": [f"left to the default scheduler: {problem}"]}
    patch = [{"op": "add", "path": "/spec/schedulerName", "value": scheduler}]
    return {
        "patchType": "JSONPatch",
        "patch": base64.b64encode(msgspec.json.encode(patch)).decode(),
    }


def _why_refused(pod: Pod) -> str:
    """Returns why Berth would keep the pod pending where kube-scheduler might not, or ""."""
    if b"workloadRef" in pod.json and _decode_grouped(pod.json).spec.workload_ref:
        return "Berth does not read spec.workloadRef"
    return pod.problem
