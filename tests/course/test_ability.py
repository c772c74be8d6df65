"""The verifier and the measures of chapter 13, against values worked out by hand."""

import math
import random

import pytest

from grpo_edu.course.chapters.ability.experiments_cold_start import (
    BUDGET,
    bracketed_examples,
    correct_in_brackets,
    cost_to_take_off,
)
from grpo_edu.course.chapters.ability.measures import (
    additions,
    chance_of,
    sound_completion,
    vote_is_right,
)
from grpo_edu.tasks import Problem
from grpo_edu.tasks.built_in.digits import digits_of, is_held_out
from grpo_edu.training.studies.supervised import VOCABULARY, tiny_policy


@pytest.mark.parametrize(
    ("completion", "score"),
    [
        ("[17]", 1),
        ("8+9=17[17]", 1),
        ("#17", 0),
        ("[17", 0),
        ("[117]", 0),
        ("[16][17]", 0),
        ("", 0),
    ],
)
def test_only_one_bracketed_right_answer_is_paid(completion, score):
    assert correct_in_brackets(completion, "17") == score


def test_the_cold_start_sees_no_held_out_sum():
    examples = bracketed_examples(random.Random(0), 200)
    assert not any(is_held_out(digits_of(prompt)) for prompt, _ in examples)


def test_take_off_charges_the_fine_tune_and_is_capped():
    # Steps 3 to 7 average 0.54, and steps 4 to 8 average 0.72.
    accuracies = [0.0] * 4 + [0.9] * 6
    history = [{"accuracy": a, "completions": 64 * (i + 1)} for i, a in enumerate(accuracies)]
    assert cost_to_take_off(history, 100) == 100 + 8 * 64
    assert cost_to_take_off(history[:7], 100) == cost_to_take_off(history, BUDGET) == BUDGET


def test_the_commonest_answer_wins_and_ties_are_shared():
    assert vote_is_right(["#7", "3+4=7#7", "#6", "#8", "#9"], "7") == 1
    assert vote_is_right(["#7", "#6", "#6"], "7") == 0
    assert vote_is_right(["#7", "#6", "no answer"], "7") == 0.5
    assert vote_is_right(["no answer"], "7") == 0


def test_each_addition_is_judged_by_the_total_before_it():
    found = additions("3+5=9?8+9=18+1=19?19+2=20?22#22", "3+5+9+1+2=")
    assert found == [
        (True, True, True),
        (True, False, False),
        (False, True, True),
        (True, True, False),
    ]


def test_a_uniform_model_pays_the_same_for_each_character_and_the_stop():
    policy, problem = tiny_policy(), Problem("3+5+9=", "17")
    policy.model.lm_head.weight.data.zero_()
    assert sound_completion(problem) == "3+5=8+9=17#17"
    chances = chance_of(policy, [problem] * 2, ["#17", sound_completion(problem)])
    expected = [-tokens * math.log(len(VOCABULARY)) for tokens in (4, 14)]
    assert chances.log().tolist() == pytest.approx(expected, rel=1e-5)
