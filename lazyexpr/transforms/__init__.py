"""Functions of the user's functions: `grad` in `autodiff`, and `fuse` in `tracing`."""
