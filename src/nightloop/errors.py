class Problem(Exception):
    """Something the user can put right: bad usage, set-up or credentials. Exit code 2."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}\n{remedy}" if remedy else cause)


def disk_full(where: object) -> Problem:
    return Problem(f"There is no space left on {where}.", "Free some, then run the same command: nothing is lost.")
