"""Splits lines into words, with pystorm."""

from pystorm import Bolt, Tuple


class Split(Bolt):
    """Each emit is anchored to the line, which is acked when process returns."""

    def process(self, tup: Tuple) -> None:
        line: str = tup.values.line
        for word in line.split():
            self.emit([word])


if __name__ == "__main__":
    Split().run()
