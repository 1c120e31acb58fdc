import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def hub(folder, gated=False, commit="a" * 40, log=None, tokens=None):
    """A stand-in for Hugging Face on loopback, which serves one folder's files.

    A `gated` one serves only those who bring a token.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if log is not None:
                log.append(self.path)
            if tokens is not None:
                tokens.append(self.headers["Authorization"])
            refused = gated and not self.headers["Authorization"]
            file = folder / self.path.rpartition("/")[2]
            content = file.read_bytes() if file.is_file() and not refused else b""
            self.send_response(401 if refused else 200 if content else 404)
            if not content:
                self.send_header("X-Error-Code", "GatedRepo" if refused else "EntryNotFound")
            if refused:
                self.send_header("X-Error-Message", "Access is restricted. Please log in.")
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
