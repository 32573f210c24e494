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
