"""Runs random event sequences through the case, merge and release rules."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from app.domain import cases
from app.domain.records.pulls.review import ReviewRecord
from app.domain.states import case_rules
from app.domain.states.attempts import AttemptCounter
from bots.merge import rules as gate
from bots.release import rules as releasing
from tests.support.oracles.repository_model import RepositoryModel

SEEDS = range(500)
STEPS = 500


def run_simulation():
    event_counts = Counter()
    for seed in SEEDS:
        repository_model = RepositoryModel(Random(seed))
        try:
            for _ in range(STEPS):
                repository_model.run_step()
        except AssertionError as error:
            error.add_note(f"The seed is {seed}.")
            raise
        event_counts += repository_model.event_counts
    return event_counts


def test_pipeline_any_event_order_keeps_invariants():
    event_counts = run_simulation()

    kinds = ("merges", "merges of an outsider's pull", "merges of an outsider's issue", "releases")
    assert all(event_counts[kind] >= 10 for kind in kinds), f"too few events: {event_counts}"


def remove_rule(rule):
    return gate, "RULES", tuple(candidate for candidate in gate.RULES if candidate is not rule)


def decide_ignoring_release_state(
    snapshot, settings, decide_next_action=releasing.decide_next_action
):
    return decide_next_action(replace(snapshot, release_state=None), settings)


def override_pull_state(**fields):
    apply_rules = case_rules._apply_rules

    def apply_faulty_rules(facts):
        state = apply_rules(facts)
        return replace(state, **fields) if facts.kind == "pull" else state

    return case_rules, "_apply_rules", apply_faulty_rules


@pytest.mark.parametrize(
    ("fault", "invariant"),
    [
        (remove_rule(gate.check_review), "without a certificate"),
        (
            (ReviewRecord, "get_result", lambda self, *_: "passed" if self.last_review else "none"),
            "without a certificate",
        ),
        (remove_rule(gate.check_ci), "without green checks"),
        (remove_rule(gate.check_automatic_merge), "outsider's work"),
        ((cases, "needs_writer_approval", lambda *_: False), "outsider's work"),
        (remove_rule(gate.check_case), "what was declined"),
        (
            (
                cases,
                "select_effective_decision",
                lambda *decisions: next(filter(None, decisions), None),
            ),
            "past a decline",
        ),
        ((AttemptCounter, "is_exhausted", False), "third attempt"),
        ((releasing, "decide_next_action", decide_ignoring_release_state), "released twice"),
        (override_pull_state(owner=""), "no owner"),
        (override_pull_state(reason=""), "no reason"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[1],
)
def test_pipeline_with_injected_fault_violates_an_invariant(monkeypatch, fault, invariant):
    monkeypatch.setattr(*fault)

    with pytest.raises(AssertionError, match=invariant):
        run_simulation()
