"""The errors that a user can correct. Commands report them in one message, with exit status 2."""


class InputError(ValueError):
    """A file or setting that cannot be used. The message names it and the cause."""


class UntrustedFusionError(InputError):
    """A run's `config.json` names a custom fusion that the caller did not name."""


class DivergenceError(InputError):
    """Training stopped because the loss or its gradient was not finite."""


class StorageError(InputError):
    """A run's checkpoints or logs cannot be read or written, as on a full disk."""
