"""The page that `view` and `verify --html` share: its frames, its charts, and the server behind `view --serve`."""
