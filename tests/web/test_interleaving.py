"""Interleaved actions of two tabs and a script, with lost responses, match a reference model."""

import random
from copy import deepcopy

import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from rarefind.cli import app
from rarefind.web.guard import RequestGuard
from rarefind.web.host import create_app
from rarefind.web.server import create_routers, get_template_name

ITEMS = list("012345")


class ReferenceModel:
    """Computes the expected labels by replaying acknowledged actions on stable class ids."""

    def __init__(self):
        self.actions, self.undone = {}, set()

    def record_action(self, action, intent):
        if action["kind"] == "undo":
            assert intent not in self.undone
            self.undone.add(intent)
        else:
            self.actions[action["number"]] = intent

    def replay_labels(self):
        answers, names = {}, {}
        for number, (kind, subject, value) in sorted(self.actions.items()):
            if kind == "label":
                names.setdefault(*value)
            if number in self.undone:
                continue
            if kind == "label":
                answers[subject] = value[0]
            elif kind == "rename":
                names[subject] = value
            elif kind == "merge":
                answers = {
                    i: value if class_id == subject else class_id for i, class_id in answers.items()
                }
            else:
                answers.pop(subject, None)
        return {item: names[class_id] for item, class_id in answers.items()}


class TabClient:
    """A simulated browser tab, whose preconditions come from its last `refresh_state` call."""

    def __init__(self, name, client, token):
        self.name, self.client, self.token, self.request_count = f"page-{name}", client, token, 0
        self.action_numbers = set()

    def get_json(self, route, **parameters):
        return self.client.get(f"/api/{route}", params=parameters | {"token": self.token}).json()

    def refresh_state(self):
        self.status = self.get_json("status", tab=self.name)
        self.cards = {card["id"]: card for card in self.get_json("cards", id=ITEMS)}
        self.classes = {
            class_info["name"]: class_info["id"] for class_info in self.status["classes"]
        }

    def post_action(self, route, items, names, is_response_lost, **body):
        self.request_count += 1
        preconditions = {
            "items": {i: [self.cards[i]["standing"], self.cards[i]["label"]] for i in items},
            "classes": {name: self.classes[name] for name in names if name in self.classes},
        }
        body |= {"key": f"{self.name}:{self.request_count}", "saw": preconditions}
        responses = [
            self.client.post(f"/api/{route}", params={"token": self.token}, json=body)
            for _ in range(1 + is_response_lost)
        ]
        assert {response.status_code for response in responses} in ({200}, {400}, {409})
        if not responses[0].is_success:
            assert self.get_json("outcome", key=body["key"]) is None
            return None
        (number,) = {response.json()["action"]["number"] for response in responses}
        assert self.get_json("outcome", key=body["key"])["number"] == number
        return responses[0].json()["action"]


@pytest.mark.parametrize("seed", range(12))
def test_interleaved_clients_match_reference_model(project, seed):
    guard, rng, model = RequestGuard(), random.Random(seed), ReferenceModel()
    client = TestClient(
        create_app(create_routers(project), get_template_name(project), guard), "http://127.0.0.1"
    )
    tabs, name_counter = [TabClient(name, client, guard.token) for name in "AB"], iter(range(1000))

    def build_label_intent(item, name):
        return "label", item, (project.annotation_store.state.get_class_id(name), name)

    list(map(TabClient.refresh_state, tabs))
    for _ in range(70):
        tab, item, is_response_lost = rng.choice(tabs), rng.choice(ITEMS), rng.random() < 0.3
        name, other_name = (
            rng.choice([*tab.classes, f"class {next(name_counter)}"]) for _ in range(2)
        )
        previous_labels, action = deepcopy(project.labels), None
        match rng.choice(
            ["teach"] * 4 + ["undo"] * 2 + ["skip", "junk", "rename", "merge", "script"]
        ):
            case "teach":
                action = tab.post_action(
                    "teach", [item], [name], is_response_lost, id=item, label=name
                )
                intent = build_label_intent(item, name)
                assert not action or (item in previous_labels) == (
                    tab.cards[item]["label"] is not None
                )
                assert not action or tab.classes.get(name) in (None, intent[2][0])
            case "skip" | "junk" as kind:
                action, intent = (
                    tab.post_action(kind, [item], [], is_response_lost, id=item),
                    (kind, item, None),
                )
                assert kind == "junk" or project.labels == previous_labels
            case "rename":
                new_name = f"name {next(name_counter)}"
                action = tab.post_action(
                    "rename", [], [name], is_response_lost, old=name, new=new_name
                )
                intent = "rename", tab.classes.get(name), new_name
            case "merge":
                action = tab.post_action(
                    "merge", [], [name, other_name], is_response_lost, old=name, into=other_name
                )
                intent = "merge", tab.classes.get(name), tab.classes.get(other_name)
            case "undo" if undo_target := tab.status["undo"]:
                assert undo_target["number"] in tab.action_numbers or not tab.action_numbers
                action = tab.post_action(
                    "undo", [], [], is_response_lost, number=(intent := undo_target["number"])
                )
            case "script":
                class_name = rng.choice(
                    [*project.build_status().classes, f"class {next(name_counter)}"]
                )
                CliRunner().invoke(app, ["teach", str(project.path), item, class_name])
                model.record_action(
                    vars(project.history(1)[0]), build_label_intent(item, class_name)
                )
        if action:
            model.record_action(action, intent)
            tab.action_numbers.add(action["number"])
        assert project.labels == model.replay_labels()
        for other_tab in tabs:
            if (other_tab is tab and action) or rng.random() < 0.4:
                other_tab.refresh_state()
