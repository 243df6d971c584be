"""Reading and writing datasets: frames, masks, models, shards and BOP folders."""
