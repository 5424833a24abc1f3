"""The S3 bucket "b" on loopback, for small files, with an outage that begins at a chosen write."""

import http.server
import math
import re
import threading
import zlib
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        bucket, url = self.server, urlsplit(self.path)
        key, query = unquote(url.path), parse_qs(url.query, True)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bucket.on_request(self.command, key)
        bucket.writes_left -= self.command in ("PUT", "DELETE")
        if bucket.writes_left < 0:
            return self.send(503, b"<Error><Code>ServiceUnavailable</Code></Error>")
        if "list-type" in query:
            keys = [key[3:] for key in list(bucket.objects) if key[3:].startswith(query["prefix"][0])]
            listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
            return self.send(200, f"<ListBucketResult><Name>b</Name>{listed}</ListBucketResult>".encode())
        if self.command == "PUT":
            bucket.objects[key] = body
        if self.command == "DELETE":
            bucket.objects.pop(key, None)
        if self.command in ("PUT", "DELETE"):
            return self.send(200)
        if (data := bucket.objects.get(key)) is None:
            return self.send(404, b"<Error><Code>NoSuchKey</Code></Error>")
        first, last = map(int, re.findall(r"\d+", self.headers.get("Range", f"0-{len(data)}")))
        return self.send(206 if "Range" in self.headers else 200, data[first : last + 1], zlib.crc32(data))

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def send(self, status, body=b"", version=0):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", f'"{version}"')
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


class Bucket(http.server.ThreadingHTTPServer):
    """With `environment`, a program finds neither this machine's own settings nor any other store."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.writes_left = {}, math.inf
        self.on_request = lambda method, key: None  # it may hold the request back
        unset = ["PROFILE", "SESSION_TOKEN", "REGION", "DEFAULT_REGION", "CONFIG_FILE", "CA_BUNDLE"]
        self.environment = {f"AWS_{name}": "" for name in [*unset, "SHARED_CREDENTIALS_FILE"]} | {
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{self.server_port}",
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "PONTIS_STORE_TIMEOUT": 0,
            "HOME": home,
            "no_proxy": "*",
        }
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
