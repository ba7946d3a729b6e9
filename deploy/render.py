"""Writes the files that are generated from the chart, below a folder: `render.py FOLDER`."""

import subprocess
import sys
from pathlib import Path

from scheduler.sandbox.binaries import DEFAULT_VERSION, tool

CHART = Path(__file__).parents[1] / "charts/berth"
HEADER = "# Generated from charts/berth by `make deploy`.\n"
ROLE_HEADER = "# What `berth run` needs with no election. Bind it to the identity that it runs as."
NAME_RULE = """\
  # The Lease of each scheduler name. Add berth.NAME for every profile of your own.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth.berth]
    verbs: [get, list, watch, create, update]
"""


def render() -> dict[str, str]:
    command = [str(tool("helm")), "template", "berth", str(CHART), "--namespace=berth-system"]
    release = subprocess.check_output([*command, f"--kube-version={DEFAULT_VERSION}"], text=True)
    [role] = [each for each in release.split("\n---\n") if "\nkind: ClusterRole\n" in each]
    _source, _, role = role.strip().partition("\n")
    definitions = [file.read_text() for file in sorted(CHART.glob("definitions/*.yaml"))]
    return {
        # The demo installs them, and the package has no chart.
        "scheduler/sandbox/demo/definitions.yaml": HEADER + "---\n".join(definitions),
        "deploy/berth.yaml": HEADER + release,
        "examples/role.yaml": f"{HEADER}{ROLE_HEADER}\n{role}\n{NAME_RULE}",
    }


if __name__ == "__main__":
    for name, text in render().items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
