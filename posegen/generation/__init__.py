"""Makes datasets: prepares objects, samples scenes, renders and labels them, and publishes shards."""
