"""No figure or verdict may come from a wrong answer."""


class CheckError(Exception):
    pass


def require(condition: object, problem: str) -> None:
    if not condition:
        raise CheckError(problem)
