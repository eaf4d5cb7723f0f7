"""More classes from the same drawings: a character that is turned or mirrored is another one."""

import numpy as np

FORMS = 8


def as_turned_classes(
    images: np.ndarray, labels: np.ndarray, own: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each class one form. `images` are the rows `own` of the batch of `labels`."""
    classes, members = np.unique(labels, return_inverse=True)
    forms = rng.integers(FORMS, size=len(classes))[members]
    turned = np.empty_like(images)
    for form in range(FORMS):
        chosen = forms[own] == form
        turned[chosen] = np.rot90(images[chosen][:, :, :: -1 if form >= 4 else 1], form, (1, 2))
    return turned, labels * FORMS + forms
