"""A plugin for LeRobot, which imports every module of it. The folder is also an EnvHub repository."""

from pathlib import Path

FOLDER = Path(__file__).parent
