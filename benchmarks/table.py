"""What the scripts print."""


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def head(*headings: str) -> None:
    row(*headings)
    row(*["---"] * len(headings))
