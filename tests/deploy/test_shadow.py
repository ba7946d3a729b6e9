"""The chart's shadow, and the values that switch a plugin on."""

import pytest
import yaml

from tests.support.containers import files
from tests.support.helm import HelmError, render

READS = {"get", "list", "watch"}
ALONE = {"scheduler": {"enabled": False}, "shadow": {"enabled": True}}


def template(objects, name):
    return objects["Deployment", name]["spec"]["template"]


def profiles(objects, name):
    return next(yaml.safe_load_all(files(template(objects, name))["berth.yaml"]))["profiles"]


def rights(objects, name):
    return {
        (group, resource, verb)
        for rule in objects["ClusterRole", name]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_a_shadow_reads_what_the_scheduler_does_and_what_its_own_plugins_need():
    wide = {"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["*"]}
    shadow = {"enabled": True, "loadAware": {"enabled": True}, "rbac": {"extraRules": [wide]}}
    objects = render({"shadow": shadow})
    reads = {right for right in rights(objects, "berth") if right[2] in READS}
    load = {
        ("metrics.k8s.io", kind, verb) for kind in ("nodes", "pods") for verb in ("get", "list")
    }
    widgets = {("example.com", "widgets", verb) for verb in READS}
    assert ("", "nodes", "watch") in reads
    assert rights(objects, "berth-shadow") == reads | load | widgets


def test_a_shadow_changes_nothing_of_the_scheduler_and_is_selected_by_nothing_of_it():
    values = {"networkPolicy": {"enabled": True}, "serviceMonitor": {"enabled": True}}
    shadow = {"enabled": True, "scheduler": "berth", "namespaces": ["a", "b"]}
    without, beside = (
        render(values),
        render(values | {"shadow": shadow | {"plugins": {"a.py": ""}}}),
    )
    assert {key: beside[key] for key in without} == without
    pod = template(beside, "berth-shadow")
    selector = without["Service", "berth"]["spec"]["selector"]
    assert not selector.items() <= pod["metadata"]["labels"].items()
    assert pod["spec"]["serviceAccountName"] == "berth-shadow"
    assert "priorityClassName" not in pod["spec"]
    [container] = pod["spec"]["containers"]
    assert container["args"][:4] == [
        "shadow",
        "--scheduler=berth",
        "--namespace=a",
        "--namespace=b",
    ]


def test_a_shadow_alone_brings_nothing_that_could_write():
    objects = render(ALONE | {"alerts": {"enabled": True}})
    kinds = ["ClusterRole", "ClusterRoleBinding", "Deployment", "Service", "ServiceAccount"]
    assert sorted(objects) == [(kind, "berth-shadow") for kind in kinds]
    assert {verb for _, _, verb in rights(objects, "berth-shadow")} == READS


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        pytest.param({"scheduler": {"enabled": False}}, "nothing would run", id="neither"),
        pytest.param(ALONE | {"webhook": {"enabled": True}}, "does not run", id="only a webhook"),
    ],
)
def test_a_release_that_cannot_work_is_refused(values, complaint):
    with pytest.raises(HelmError, match=complaint):
        render(values)


def test_values_that_an_earlier_chart_saved_lack_the_new_sections():
    sections = "scheduler", "shadow", "webhook", "gpuPacking", "elasticQuota"
    assert render(dict.fromkeys(sections)) == render()


def test_one_value_enables_a_plugin_unless_the_profile_has_it_under_either_name():
    theirs = {"multiPoint": {"enabled": [{"name": "CapacityScheduling"}]}}
    objects = render(
        {
            "config": {
                "profiles": [{"schedulerName": "a"}, {"schedulerName": "b", "plugins": theirs}]
            },
            "elasticQuota": {"enabled": True},
            "gpuPacking": {"enabled": True, "args": {"any": 1}},
            "shadow": {"enabled": True, "gpuPacking": {"enabled": False}},
        }
    )

    def enabled(name):
        lists = (each["plugins"]["multiPoint"]["enabled"] for each in profiles(objects, name))
        return [[entry["name"] for entry in entries] for entries in lists]

    assert enabled("berth") == [
        ["ElasticQuota", "GpuPacking"],
        ["CapacityScheduling", "GpuPacking"],
    ]
    assert enabled("berth-shadow") == [["ElasticQuota"], ["CapacityScheduling"]]
    assert profiles(objects, "berth")[0]["pluginConfig"] == [
        {"name": "GpuPacking", "args": {"any": 1}}
    ]


def test_the_rights_on_quotas_come_with_the_plugin():
    theirs = {"profiles": [{"plugins": {"reserve": {"enabled": [{"name": "CapacityScheduling"}]}}}]}
    choices = {}, {"elasticQuota": {"enabled": True}}, {"config": theirs}
    watch = ("scheduling.x-k8s.io", "elasticquotas", "watch")
    assert [watch in rights(render(each), "berth") for each in choices] == [False, True, True]
