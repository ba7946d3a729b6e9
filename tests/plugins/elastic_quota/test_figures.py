"""What the debug port, the status and the metrics say of quotas."""

from tests.support.quotas import GPU, figures, gpu_nodes, quota, team, with_quotas

TREE = quota("d", 8, is_parent=True), quota("a", 2, 3, parent="d"), quota("b", 2, parent="d")


def test_the_debug_port_has_the_tree_in_figures():
    foreign = team("a", ["foreign"], scheduler_name="other")
    gated = team("a", ["gated"], schedulingGates=[{"name": "wait"}])
    pods = *team("a", 5), *foreign, *gated
    with with_quotas(*gpu_nodes(2), quota("x", 2, 1), *TREE, *pods) as cluster:
        found = figures(cluster)
    assert [(name, each["depth"]) for name, each in found.items()] == [
        ("d", 0),
        ("a", 1),
        ("b", 1),
        ("x", 0),
    ]
    a, d = found["a"], found["d"]
    keys = "min", "guarantee", "max", "used", "borrowed", "pending"
    assert [a[key][GPU] for key in keys] == ["2", "2", "3", "3", "1", "2"]
    assert (a["parent"], a["pendingPods"], d["pendingPods"]) == (d["uid"], 2, 2)
    assert a["share"] > found["b"]["share"] == 0
    assert "is scaled to 4" in d["notes"][0]
    assert found["x"]["problems"] == [f"its min of 2 {GPU} is above its max of 1"]
