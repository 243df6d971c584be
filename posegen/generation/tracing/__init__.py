"""Path-traced colour. Only `device`, `quality` and `colour` can be imported before `device.start` has run."""
