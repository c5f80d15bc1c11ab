"""Results go to standard output; progress, warnings and errors to standard error."""

import sys


def tell(message: str) -> None:
    print(f"bayeskit: {message}", file=sys.stderr)


def show(text: str) -> None:
    # A console or a pipe that is not UTF-8 cannot take every name, nor the sign for infinity.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
