import json
import math
import re
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest
from support import run

import posegen
from posegen.conditions import PUSH_AXES, Condition, expand
from posegen.evaluation.intervals import scene_mean, wilson
from posegen.evaluation.sweep import sweep
from posegen.generation.rendering.renderer import render, render_geometry
from posegen.pushing import suites
from posegen.pushing.inputs import LEAKS
from posegen.pushing.task import impedance, look
from posegen.pushing.task.scripted import ScriptedPolicy
from posegen.pushing.tracking import TRACKERS
from posegen.pushing.tracking.centroid import Centroid


def play(env, seed=0, steps=100):
    observation, info = env.reset(seed=seed)
    for _ in range(steps):
        observation, *_, info = env.step(ScriptedPolicy()(observation))
    return observation, info


def test_the_start_and_the_camera_are_the_published_ones():
    env = gymnasium.make("posegen.pushing:posegen/Push-v0", observation=["tool_position", "goal", "K", "T_cam_world"])
    seen, _ = env.reset(seed=134568)
    assert seen["tool_position"] == pytest.approx([0.36, 0, 0.03], abs=1e-6)
    rng = np.random.default_rng(134568)
    drawn = [rng.uniform(*bounds) for bounds in ((0.44, 0.5), (-0.05, 0.05), (0.58, 0.66), (-0.15, 0.15))]
    assert [*env.unwrapped.simulation.puck[:2], *seen["goal"]] == pytest.approx(drawn)
    assert seen["K"][[0, 0, 1], [0, 2, 2]] == pytest.approx([289.71, 159.5, 119.5], abs=0.01)
    assert seen["T_cam_world"][2, :3] == pytest.approx([-0.514, 0.588, -0.625], abs=1e-3)


@pytest.mark.parametrize("command", ["push", "track"])
def test_the_help_names_every_tracker(command):
    """The command line cannot import the table, which would load Gymnasium and MuJoCo for every `--help`."""
    option = run(command, "--help").stdout.partition("--tracker NAME")[2].partition("--mask")[0]
    assert set(TRACKERS) <= set(re.findall(r"\w+", option))


def test_making_an_environment_needs_neither_gl_nor_torch():
    code = (
        "import sys; from posegen.pushing.suites import make_env; make_env(axis='tilt=1');"
        "from posegen.generation.rendering.context import _started as c;"
        "assert not c.cache_info().currsize and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_controller_agrees_with_the_textbook_form():
    simulation, rng = posegen.PushEnv().simulation, np.random.default_rng(0)
    model, data = simulation.model, simulation.data
    simulation.reset(rng)
    data.qpos[:7] += rng.normal(0, 0.2, 7)
    data.qvel[:7] = speed = rng.normal(0, 0.5, 7)
    simulation.refresh()
    mujoco.mj_fullM(model, data, simulation._inertia)
    impedance.command(*simulation._controller)

    J = np.zeros((6, model.nv))
    mujoco.mj_jacSite(model, data, J[:3], J[3:], 0)
    J, M = J[:, :7], simulation._inertia[:7, :7]
    turn = Rotation.from_matrix(np.diag([-1, 1, -1]) @ data.site_xmat[0].reshape(3, 3).T).as_rotvec()
    wrench = np.r_[2000 * (simulation.target - simulation.tool), 300 * turn] - np.repeat([126.49, 7.746], 3) * (
        J @ speed
    )
    null = np.eye(7) - J.T @ np.linalg.solve(J @ np.linalg.solve(M, J.T), J @ np.linalg.inv(M))
    posture = null @ M @ (20 * (model.key_qpos[0, :7] - data.qpos[:7]) - 8.944 * speed)
    assert np.abs(posture).max() > 0.05
    assert data.ctrl[:7] == pytest.approx(J.T @ wrench + posture + data.qfrc_bias[:7] + 0.5 * speed, abs=2e-3)


def test_the_camera_sees_what_mujocos_does():
    env = posegen.PushEnv(tracker="privileged")
    play(env, steps=30)
    scene = look.scene(env.simulation)
    (depth, ids), lit = render_geometry(scene, env.camera.view), render(scene, env.camera.view)
    assert np.array_equal(depth, lit.depth) and np.array_equal(ids, lit.ids)
    env.simulation.model.vis.quality.offsamples = 0
    with mujoco.Renderer(env.simulation.model, 240, 320) as renderer:
        renderer.update_scene(env.simulation.data, "overview")
        renderer.enable_depth_rendering()
        theirs = renderer.render()
    assert (np.abs(depth - theirs)[40:] < 0.004).mean() > 0.995
    assert np.median(np.abs(depth - theirs)[ids > 0]) < 1e-4


def test_the_reference_effect_and_its_cure(tmp_path):
    arguments = "--tracker", "centroid", "--tracker", "calibrated", "--axis", "tilt=2", "--axis", "instruction"
    result = run("push", *arguments, "--episodes", 4, "--json", tmp_path / "push.json", "--workers", 2)
    assert result.exit_code == 0 and "not applicable" in result.stdout and "segmentation" in result.stdout
    rows = {(row["tracker"], row["axis"]): row for row in json.loads((tmp_path / "push.json").read_text())["rows"]}
    assert rows["privileged", "nominal"]["n_success"] == 4 and rows["privileged", "nominal"]["mean_error_mm"] is None
    assert rows["centroid", "nominal"]["n_success"] >= 3 and 10 < rows["centroid", "nominal"]["mean_error_mm"] < 16
    assert rows["centroid", "tilt"]["n_success"] == 0 and rows["calibrated", "tilt"]["n_success"] == 4
    assert rows["centroid", "instruction"]["n_episodes"] == 0


@pytest.mark.parametrize("axis", ["tilt=-3", "pan=3", "pan=-12", "roll=8", "focal=10", "shape=block"])
def test_calibrated_undoes_each_error(axis):
    assert play(posegen.PushEnv(tracker="calibrated", axis=axis), steps=25)[1]["metrics"]["tracker_error_mm"] < 0.5


@pytest.mark.parametrize("mask", ["segmentation", "colour"])
def test_fit_is_as_good_as_its_calibration(mask):
    known, tilted = (play(posegen.PushEnv(tracker="fit", mask=mask, axis=a), steps=25)[1] for a in (None, "tilt=1"))
    assert known["metrics"]["tracker_error_mm"] < 0.2 and 14 < tilted["metrics"]["tracker_error_mm"] < 17


@pytest.mark.parametrize("tracker", TRACKERS)
def test_a_blind_tracker_keeps_its_estimate_and_is_counted(tracker):
    env = posegen.PushEnv(tracker=tracker)
    last, before = play(env, steps=20)
    env.simulation.puck_qpos[1] += 0.1
    env.camera.covered = True
    for _ in range(10):
        seen, *_, info = env.step([1, 0])
    assert np.array_equal(seen["puck_position"], last["puck_position"]) and info["metrics"]["misses"] == 10
    assert info["metrics"]["tracker_error_mm"] > before["metrics"]["tracker_error_mm"] + 20


def test_every_axis_changes_something_and_keeps_the_task():
    def fingerprint(condition):
        env = posegen.PushEnv(["image", "depth", "K", "T_cam_world", "instruction"], axis=str(condition))
        first = env.reset(seed=3)[0]
        start = env.simulation.puck[:2].tolist(), env.simulation.goal[1]
        for _ in range(12):
            env.step([1, 0])
        return start, b"".join(np.asarray(value).tobytes() for value in (*first.values(), env.simulation.data.qpos))

    found = [fingerprint(condition) for condition in [Condition(), *expand([], PUSH_AXES)]]
    assert all(start == found[0][0] for start, _ in found)
    assert len({seen for _, seen in found}) == len(found)


def test_the_honest_observations_pass():
    result = run("push", "--check")
    assert result.exit_code == 0 and "LEAK" not in result.stdout and "FAILED" not in result.stdout
    assert posegen.check_push(tracker="calibrated", mask="colour", leak=["image", "depth", "instruction"]).ok


def test_each_leak_is_caught():
    delayed = posegen.Input(
        "delayed", "camera tracker", lambda env: vars(env).setdefault("first", env.simulation.puck), (3,)
    )
    checks = posegen.check_push(leak=[*(leak.name for leak in LEAKS), delayed])
    found = {name: " ".join(causes) for name, causes in checks.leaks.items() if causes}
    assert set(found) == {leak.name for leak in LEAKS} | {"delayed"} and not checks.ok
    assert "velocity, mass, stiffness" in found["contact_force"] and "friction" in found["puck_friction"]
    assert "source" not in found["disguised_position"] + found["disguised_velocity"]
    assert run("push", "--check", "--tracker", "privileged").exit_code == 1


def test_a_tracker_that_falls_back_on_the_truth_is_caught(monkeypatch):
    honest = posegen.PushEnv.estimate.fget
    cheat = property(lambda env: honest(env) if env.exposure.reading().mask.any() else env.simulation.puck)
    monkeypatch.setattr(posegen.PushEnv, "estimate", cheat)
    report = posegen.push(axis="nominal", episodes=1, workers=1)
    assert not report.ok and "LEAK in puck_position" in str(report)


def test_a_stale_tracker_is_not_mistaken_for_a_good_one(monkeypatch):
    monkeypatch.setattr(Centroid, "locate", lambda self, reading: None)
    row = posegen.push(axis="nominal", episodes=2, workers=1).rows[1]
    assert row.data["misses"] == 202 and row.data["n_success"] == 0


def test_a_users_policy_gets_its_inputs_and_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reader.py").write_text(
        "class Reader:\n"
        "    inputs = ('instruction', 'goal')\n"
        "    def reset(self):\n"
        "        self.fresh = True\n"
        "    def __call__(self, seen):\n"
        "        if self.fresh:\n"
        "            print(*seen, seen['instruction'], file=open('heard.txt', 'a'))\n"
        "        self.fresh = False\n"
        "        return [0, 0]\n"
    )
    result = run("push", "--policy", "reader:Reader", "--axis", "instruction", "--episodes", 1, "--html", "page.html")
    assert result.exit_code == 0 and "not applicable" not in result.stdout and "privileged" not in result.stdout
    heard = (tmp_path / "heard.txt").read_text().splitlines()
    assert len(set(heard)) == 3 and all(line.startswith("instruction goal ") for line in heard)
    page = (tmp_path / "page.html").read_text()
    assert "A failing episode" in page and page.count("<img") == 6 and "<svg" in page


def test_each_worker_makes_the_policy_once(tmp_path):
    def factory():
        with (tmp_path / "made").open("a") as log:
            log.write("x")
        return lambda seen: [0, 0]

    posegen.push(policy=factory, tracker="privileged", axis="nominal", episodes=25, workers=2)
    assert len((tmp_path / "made").read_text()) <= 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--axis", "tlit=2"], 'Did you mean "tilt"'),
        (["--axis", "tilt=nan"], "from -45 to 45"),
        (["--axis", "mass=0"], "from 0.01"),
        (["--axis", "shape=ball"], "block, nut, cone"),
        (["--sweep", "shape"], "no size to sweep"),
        (["--sweep", "lighting", "--episodes", 1], "--mask colour"),
        (["--tracker", "fitt"], 'Did you mean "fit"'),
        (["--episodes", 0], "episodes must be"),
        (["--json", "missing/out.json"], "cannot be written"),
        (["--policy", "nowhere:make"], "MODULE:FACTORY"),
        (["--policy", "bad.py:wide"], "two finite numbers"),
        (["--policy", "bad.py:greedy"], "bad.py:2: 'image'. It is given joint_angles"),
        (["--policy", "bad.py:nothing"], "must return a policy"),
    ],
)
def test_wrong_calls_are_explained(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bad.py").write_text(
        "wide = lambda: lambda seen: [0, 0, 0]\ngreedy = lambda: lambda seen: seen['image']\nnothing = lambda: None\n"
    )
    result = run("push", "--workers", 1, *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_a_sweep_brackets_the_break_in_both_directions():
    low, high = sweep("tilt", lambda condition: -2.6 < condition.value < 11)
    assert low.breaks <= -2.6 < low.holds < low.breaks + 0.26 and high.breaks - 1.1 < high.holds < 11 <= high.breaks
    light, heavy = sweep("mass", lambda condition: condition.value < 7)
    assert (light.holds, light.breaks) == (0.01, None) and heavy.holds < 7 <= heavy.breaks
    report = posegen.push(tracker="privileged", sweep="force", episodes=1)
    assert report.ok and 1 < report.data["sweeps"][0]["holds"] < 20


def test_the_intervals():
    for successes, trials in ((0, 50), (47, 50), (50, 50), (1, 3)):
        expected = binomtest(successes, trials).proportion_ci(method="wilson")
        assert wilson(successes, trials).bounds == pytest.approx(tuple(expected))
    # Copying each scene's value adds no evidence.
    values = np.random.default_rng(0).uniform(5, 6, (12, 1))
    assert scene_mean(list(values)).bounds == pytest.approx(scene_mean(list(values.repeat(30, axis=1))).bounds)
    half = 2.200985 * values.std(ddof=1) / math.sqrt(12)
    assert scene_mean(list(values)).bounds == pytest.approx((values.mean() - half, values.mean() + half))


def test_lerobots_view_of_an_episode_is_the_native_one():
    found = suites.make_env(2, axis="nominal tilt=1,2 instruction=description")
    assert {name: list(tasks) for name, tasks in found.items()} == {"nominal": [0], "tilt": [0, 1], "instruction": [0]}
    assert set(suites.make_env()) == {"nominal", *PUSH_AXES}
    env = found["tilt"][0].envs[0]
    (seen, _), flags = env.reset(seed=1000), []
    for _ in range(100):
        seen, *_, info = env.step(ScriptedPolicy()(suites.by_name(seen["agent_pos"], seen["environment_state"])))
        flags.append(info["is_success"])
    assert seen in env.observation_space and seen["pixels"]["overview"].shape == (240, 320, 3)
    assert flags == [False] * 99 + [True]
    assert info["metrics"] == play(posegen.PushEnv(axis="tilt=1"), 1000)[1]["metrics"]
    (described := found["instruction"][0].envs[0]).reset(seed=1000)
    assert f"{100 * seen['environment_state'][2]:.0f} cm" in described.task_description
