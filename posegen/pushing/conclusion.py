"""Says in a few sentences what the rows of a push evaluation show."""

from posegen.conditions import NOMINAL
from posegen.evaluation.table import Row
from posegen.pushing.env import PRIVILEGED
from posegen.runtime.text import count_of

_NAMED = 5  # conditions in a sentence


def conclusion(rows: list[Row], leaked: bool) -> list[str]:
    """A paragraph for each tracker: its nominal success, and the conditions that lower it."""
    scored = [row for row in rows if row.score]
    paragraphs = []
    if leaked:
        paragraphs.append("The policy's input leaks the simulator's state. Mend that before you rely on these rates.")
    nominal_rows = [row for row in scored if row.condition.axis == NOMINAL]
    for nominal in sorted(nominal_rows, key=lambda row: row.subject == PRIVILEGED):
        others = [row for row in scored if row.subject == nominal.subject and row is not nominal]
        sentence = f"{_who(nominal.subject)} succeeds in {_count(nominal)} nominal episodes."
        paragraphs.append(" ".join([sentence, *_effects(nominal, others)]))
    return paragraphs


def _effects(nominal: Row, others: list[Row]) -> list[str]:
    """A fall is clear where the row's 95% interval lies wholly below the nominal one."""
    if not others:
        return []
    # All rows have as many episodes, so the clear falls come first.
    lower = sorted((row for row in others if _rate(row) < _rate(nominal)), key=_rate)
    clear = [row for row in lower if row.data["ci95"][1] < nominal.data["ci95"][0]]
    unclear = lower[len(clear) :]
    tried = count_of(len(others), "condition")
    if not lower:
        return [f"Success does not fall under the {tried} tried."]
    sentences = []
    if clear:
        sentences.append(f"Success falls clearly under {len(clear)} of {tried}: {_listed(clear)}.")
    if unclear:
        sentences.append(f"It is lower under {_listed(unclear)}, but the 95% intervals overlap: run more episodes.")
    return sentences


def _who(subject: str) -> str:
    if subject == PRIVILEGED:
        return "Given the puck's true position, which no robot has, the policy"
    if subject == "none":
        return "The policy"
    return f"With the {subject} tracker, the policy"


def _rate(row: Row) -> float:
    return float(row.data["n_success"] / row.data["n_episodes"])


def _count(row: Row) -> str:
    return f"{row.data['n_success']} of {row.data['n_episodes']}"


def _listed(rows: list[Row]) -> str:
    names = (f"{row.condition.axis} {row.condition.label}".strip() + f" ({_count(row)})" for row in rows[:_NAMED])
    text = ", ".join(names)
    if len(rows) > _NAMED:
        text += f" and {len(rows) - _NAMED} more"
    return text
