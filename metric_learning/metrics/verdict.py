"""What a score is worth, in plain words."""

from typing import Literal

from metric_learning.metrics.bootstrap import Interval

ENOUGH_CLASSES = 20
GOOD_RECALL = 0.9
QuestionKind = Literal["new_classes", "new_photos", "mixed", "trained_photos", "made_views"]


def verdict(
    recall: float,
    classes: int,
    interval: Interval | None = None,
    tried_best: bool = False,
    question: QuestionKind | None = None,
) -> tuple[str, str]:
    """How often the first answer is right, from recall@1 on `classes`; and what to try next."""
    first = f"The first answer is right for {_percent(recall)} of the queries"
    if question == "made_views":
        return f"{first}.", (
            "Real photos will score otherwise, and most likely lower. To learn how, put a few "
            "phone photos into the classes' folders, or into a test part."
        )
    if interval:
        first += " (likely {} to {} on other such classes)".format(*map(_percent, interval))
    is_fixed_range = question == "new_photos"
    if classes < ENOUGH_CLASSES and not is_fixed_range:
        first += f", but {_too_few(classes)}"
    if recall < GOOD_RECALL:
        recipe = "" if tried_best else "`train --config best`, "
        second = (
            f"To do better, try {recipe}more classes to train on, or boxes round the subject, "
            "and run `check` to find wrong labels."
        )
    elif is_fixed_range:
        second = "That is a good score for these classes. New ones are likely to score lower."
    elif classes < ENOUGH_CLASSES:
        second = f"Test on {ENOUGH_CLASSES} classes or more before you rely on it."
    else:
        second = "That is a good score, though a gallery of many more classes will lower it."
    return f"{first}.", second


def few_classes_note(classes: int) -> str | None:
    if classes >= ENOUGH_CLASSES:
        return None
    return f"{_too_few(classes)}. Test on {ENOUGH_CLASSES} or more."


def _too_few(classes: int) -> str:
    return f"{classes} {'class is' if classes == 1 else 'classes are'} too few for a reliable score"


def _percent(share: float) -> str:
    """100% and 0% are kept for all and none."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
