"""What the name of a split says that its frames are for."""

import re

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# These count only in a name that has none of the words above.
_LOOSE_ROLES = {
    **dict.fromkeys(("dev", "devel", "development"), "val"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "test"),
}


def role_of(name: str) -> str | None:
    """One of train, val and test, for a name such as train_pbr or puck-val."""
    words = [re.sub("(set|data|split)s?$", "", word) for word in re.findall("[a-z]+", name.lower())]
    for roles in (_ROLES, _LOOSE_ROLES):
        for word in words:
            if word in roles:
                return roles[word]
    return None
