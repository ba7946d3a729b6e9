"""A kubeconfig's `auth-provider`, such as OIDC, whose tokens kubernetes_asyncio renews."""

import copy
from collections.abc import Mapping
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.kube_config import KubeConfigLoader


class AuthProvider:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        """The loader sees nothing else of the user. Shown a key, it would copy it to disk."""
        self._loader = KubeConfigLoader(
            {
                "current-context": "only",
                "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
                "clusters": [{"name": "only", "cluster": {"server": ""}}],
                "users": [{"name": "only", "user": {"auth-provider": copy.deepcopy(settings)}}],
            }
        )

    async def token(self) -> str:
        """Empty for a provider that the loader does not know."""
        found = Configuration()
        await self._loader.load_and_set(found)
        return str(found.api_key.get("BearerToken", "")).partition(" ")[2]
