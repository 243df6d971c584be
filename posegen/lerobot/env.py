"""What EnvHub runs. It loads this file by its path, so all that goes to a worker is defined elsewhere."""

from posegen.pushing.suites import make_env, sim_settings

__all__ = ["make_env", "sim_settings"]
