"""usage: idle_client.py URL TOKEN COUNT. Opens connections, uses each once, and holds them until it is killed."""

import http.client
import signal
import ssl
import sys
from urllib.parse import urlsplit


def main() -> None:
    url, token, count = urlsplit(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    context = ssl.create_default_context(cafile="ca.pem")
    context.load_default_certs()
    connections = [http.client.HTTPSConnection(url.netloc, context=context) for _ in range(count)]
    for connection in connections:
        connection.request("GET", url.path, headers={"Authorization": f"Bearer {token}"})
        response = connection.getresponse()
        if response.status != 200 or not response.read():
            sys.exit(f"status {response.status}")
    print("holding", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
