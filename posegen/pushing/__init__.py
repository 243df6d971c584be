"""The push task as an environment, and the evaluation of policies in it. Importing it registers `posegen/Push-v0`."""

import gymnasium

gymnasium.register("posegen/Push-v0", "posegen.pushing.env:PushEnv")
