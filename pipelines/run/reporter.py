"""Where a run's notes and progress go."""


class Reporter:
    """Says nothing. A program that calls Sluice reads the summary."""

    def tell(self, message: str) -> None:
        pass

    def progress(self, stage: str | None) -> None:
        pass
