"""The designed models, and the worked answers that chapter 20's teacher learns from."""

import random

from grpo_edu.course.bases import all_bases
from grpo_edu.course.chapters.alternatives.teacher import worked_paths
from grpo_edu.course.trainer import texts_of
from grpo_edu.tasks import maze
from grpo_edu.tasks.scoring import Attempt, score_all


def test_the_course_has_at_most_ten_designed_models():
    assert len(all_bases()) <= 10


def test_the_verifier_accepts_every_worked_path():
    task = maze()
    texts = texts_of(worked_paths(task.train, random.Random(0)))
    assert all(score.correct for score in score_all(task, list(map(Attempt, task.train, texts))))
