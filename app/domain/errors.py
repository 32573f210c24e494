"""The errors whose messages are meant for users."""


class TrainboardError(Exception):
    """The message is one sentence: what is wrong, and what to do."""


class BadInputError(TrainboardError):
    pass


class UnknownFormatError(BadInputError):
    """A file that is no training log at all, as opposed to a damaged one. Folders may hold these."""


class LimitError(TrainboardError):
    pass


class ConflictError(TrainboardError):
    pass


class NotFoundError(TrainboardError):
    pass


class ForbiddenError(TrainboardError):
    pass


class NotLoggedInError(TrainboardError):
    pass


class ThrottledError(TrainboardError):
    pass


class UnavailableError(TrainboardError):
    """The database can't be used just now. The same request can succeed later."""


class StorageFullError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("The server's disk is full, so nothing was stored; free some space there and try again.")
