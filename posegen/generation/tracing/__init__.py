"""Path-traced colour. Only `device` and `tracer` can be imported before `device.start` has run."""
