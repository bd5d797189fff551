import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if server.status == 200:
                server.received.append(body)
            self.send_response(server.status)
            self.send_header("Location", "/welcome")
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.received = 200, []
        server.url = f"http://127.0.0.1:{server.server_port}/services/T0/hook-token-91"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
