"""The push task's robot, physics, look and scripted policy. None of it needs GL."""
