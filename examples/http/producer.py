"""An Http producer of the numbers below its argument. After a restart it goes on where it was."""

import os
import sys
import urllib.request

URL = os.environ["PRODCON_URL"]
BATCH = 250


def main(count: int) -> None:
    with urllib.request.urlopen(f"{URL}/v1/cursor") as reply:
        stored = int(reply.read())
    for first in range(stored, count, BATCH):
        lines = "\n".join(str(number) for number in range(first, min(first + BATCH, count)))
        request = urllib.request.Request(f"{URL}/v1/items?lines=true", lines.encode(), {"Prodcon-Sequence": str(first)})
        # This waits while the buffer is full, and returns once the items are durable.
        urllib.request.urlopen(request).close()


if __name__ == "__main__":
    main(int(sys.argv[1]))
