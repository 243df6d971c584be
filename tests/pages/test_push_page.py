"""The page of `push --html`."""

import numpy as np

import posegen
from posegen.conditions import Condition
from posegen.evaluation.intervals import wilson
from posegen.evaluation.table import Evaluation, Row
from posegen.pushing.conclusion import conclusion


def row(condition, successes):
    score = wilson(successes, 50)
    data = {"n_success": successes, "n_episodes": 50, "ci95": score.bounds}
    return Row("centroid", Condition.parse(condition), score, {}, data)


ROWS = [row("nominal", 48), row("mass=0.8", 45), row("mass=5", 3), row("tilt=1", 20), row("tilt=2", 50)]


def test_the_conclusion_tells_clear_falls_from_noise():
    (text,) = conclusion(ROWS, leaked=False)
    clear, _, unclear = text.partition("It is lower")
    assert "48 of 50 nominal" in clear and "2 of 4 conditions: mass 5 kg (3 of 50), tilt 1° (20 of 50)." in clear
    assert "mass 0.8 kg (45 of 50)" in unclear and "tilt 2" not in text
    assert "does not fall" in conclusion([ROWS[0], ROWS[-1]], leaked=False)[0]


def test_plots_are_spaced_in_proportion_under_their_own_captions(browser, tmp_path):
    Evaluation("Pushing", "tracker", "success", list(ROWS), []).write_html(tmp_path / "p.html")
    browser.open(tmp_path / "p.html")
    figures = "[node.firstElementChild.innerText, node.querySelector('svg').ariaLabel]"
    assert [caption.startswith(title) for caption, title in browser.each("figure", figures)] == [True, True]
    places = browser.each("svg[aria-label^=mass] circle", "node.getBoundingClientRect().x")
    assert np.allclose(np.diff(places) / np.ptp(places), np.diff([0.2, 0.8, 5]) / 4.8, atol=0.005)


def test_a_leak_and_the_conclusion_come_first(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(posegen.PushEnv, "estimate", property(lambda env: env.simulation.puck))
    posegen.push(axis="mass=0.8", episodes=1, workers=1).write_html(tmp_path / "p.html")
    browser.open(tmp_path / "p.html")
    assert browser.each("body > *", "node.className")[1:3] == ["alert", "conclusion"]
    assert browser.text(".alert").startswith("LEAK in ") and browser.text().count("LEAK") == 1
    size = "parseFloat(getComputedStyle(node).fontSize)"
    assert browser.each(".alert", size)[0] > browser.each("body", size)[0]
    assert "centroid tracker, the policy succeeds in 1 of 1 nominal episodes" in browser.text(".conclusion")
