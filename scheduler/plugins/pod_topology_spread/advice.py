"""For `berth explain`: suggests edits that relax a pod's `DoNotSchedule` constraints."""

from typing import Any

from scheduler.sdk import Edit, Pod


def relaxing_spreads(pod: Pod) -> list[Edit]:
    hard = (each for each in pod.spread_constraints if each.when_unsatisfiable == "DoNotSchedule")
    return [_relaxing(each.topology_key) for each in hard]


def _relaxing(key: str) -> Edit:
    def apply(pod: dict[str, Any]) -> None:
        constraints = pod["spec"].get("topologySpreadConstraints", [])
        same = [each for each in constraints if each["topologyKey"] == key]
        for each in (each for each in same if each["whenUnsatisfiable"] == "DoNotSchedule"):
            if len(same) > 1:  # a key cannot have two ScheduleAnyway constraints
                constraints.remove(each)
            else:
                each["whenUnsatisfiable"] = "ScheduleAnyway"
                each.pop("minDomains", None)

    return Edit(f"make the spread over {key} ScheduleAnyway", apply)
