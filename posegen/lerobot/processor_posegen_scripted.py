"""The scripted policy needs only LeRobot's plain processors, under the name that it looks for."""

from lerobot.processor import make_default_pre_post_processors

make_posegen_scripted_pre_post_processors = make_default_pre_post_processors
