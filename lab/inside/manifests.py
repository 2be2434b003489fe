"""Answers the one question of a pull whose layers are all on the node: which manifest has this tag?

Without it, a pod that names a lab image with no tag, or with `imagePullPolicy: Always`, could not start.
"""

import json
import re
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path


def serve(address: str, port: int, tags_file: str, blobs: str) -> None:
    tags = json.loads(Path(tags_file).read_text())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            asked = re.fullmatch(r"/v2/(.+)/manifests/([^/?]+)(\?.*)?", self.path)
            digest = asked and (asked[2] if asked[2] in tags.values() else tags.get(f"{asked[1]}:{asked[2]}"))
            if not digest:
                self.send_error(404)
                return
            manifest = (Path(blobs) / digest.removeprefix("sha256:")).read_bytes()
            self.send_response(200)
            self.send_header("Content-Type", json.loads(manifest)["mediaType"])
            self.send_header("Content-Length", str(len(manifest)))
            self.send_header("Docker-Content-Digest", digest)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(manifest)

        def do_HEAD(self) -> None:
            self.do_GET()

    # Not HTTPServer, which would ask the host's DNS for its own name.
    server = socketserver.ThreadingTCPServer((address, port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
