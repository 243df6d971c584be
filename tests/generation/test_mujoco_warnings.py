"""MuJoCo's warning handler belongs to the user's process."""

from support import run_process

PROGRAM = """
import mujoco, posegen

heard = []
mujoco.set_mju_user_warning(heard.append)
env = posegen.PushEnv()
env.reset(seed=0)
env.step(env.action_space.sample())
model = mujoco.MjModel.from_xml_string("<mujoco><worldbody><body><joint/><geom size='1'/></body></worldbody></mujoco>")
data = mujoco.MjData(model)
data.qvel[:] = float("nan")
mujoco.mj_step(model, data)
print(heard)
"""


def test_the_users_warning_handler_outlasts_a_push():
    assert "QVEL" in run_process("-c", PROGRAM).stdout
