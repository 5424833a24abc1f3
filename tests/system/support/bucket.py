"""The S3 bucket "b" on loopback, for small files, with an outage that begins at a chosen write."""

import http.server
import math
import re
import threading
import uuid
import zlib
from urllib.parse import parse_qs, unquote, urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        bucket, url = self.server, urlsplit(self.path)
        key, query = unquote(url.path), parse_qs(url.query, True)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # Only the request that completes an upload stores anything under its key.
        stores = self.command == "POST" and "uploadId" in query
        bucket.on_request(
            "PUT" if stores else "UPLOAD" if query.keys() & {"uploads", "uploadId"} else self.command, key
        )
        bucket.writes_left -= self.command in ("PUT", "DELETE")
        if bucket.writes_left < 0:
            return self.send(503, b"<Error><Code>ServiceUnavailable</Code></Error>")
        if "list-type" in query:
            keys = [key[3:] for key in list(bucket.objects) if key[3:].startswith(query["prefix"][0])]
            listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
            return self.send(200, f"<ListBucketResult><Name>b</Name>{listed}</ListBucketResult>".encode())
        if "uploads" in query:
            bucket.uploads[upload := uuid.uuid4().hex] = {}
            return self.send(200, f"<R><UploadId>{upload}</UploadId></R>".encode())
        if "uploadId" in query:
            return self.answer_for_upload(key, query, body)
        if self.command == "PUT":
            bucket.objects[key] = body
        if self.command == "DELETE":
            if "If-Match" in self.headers and not bucket.has_conditional_deletes:
                return self.send(501, b"<Error><Code>NotImplemented</Code></Error>")
            if key in bucket.objects and self.headers["If-Match"] not in (
                None,
                f'"{zlib.crc32(bucket.objects[key])}"',
            ):
                return self.send(412, b"<Error><Code>PreconditionFailed</Code></Error>")
            bucket.objects.pop(key, None)
        if self.command in ("PUT", "DELETE"):
            return self.send(200)
        if (data := bucket.objects.get(key)) is None:
            return self.send(404, b"<Error><Code>NoSuchKey</Code></Error>")
        first, last = map(int, re.findall(r"\d+", self.headers.get("Range", f"0-{len(data)}")))
        return self.send(206 if "Range" in self.headers else 200, data[first : last + 1], zlib.crc32(data))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def answer_for_upload(self, key, query, body):
        bucket, upload = self.server, query["uploadId"][0]
        parts = bucket.uploads.get(upload) if self.command == "PUT" else bucket.uploads.pop(upload, None)
        if parts is None:
            return self.send(404, b"<Error><Code>NoSuchUpload</Code></Error>")
        if self.command == "PUT":
            parts[int(query["partNumber"][0])] = body
        if self.command != "POST":
            return self.send(200)
        bucket.objects[key] = b"".join(parts[number] for number in sorted(parts))
        return self.send(200, b"<CompleteMultipartUploadResult/>")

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
        self.objects, self.uploads, self.writes_left = {}, {}, math.inf
        self.has_conditional_deletes = True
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
