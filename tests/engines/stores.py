"""A real MinIO and a real HDFS behind one interface, filled and read without Pontis."""

import contextlib
import json
import re
import socket
import string
import threading
import urllib.parse
import urllib.request
import xml.etree.ElementTree as ElementTree

import harness

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Minio:
    KEY, SECRET = "tester", "a/secret+key"

    def __init__(self, programs, folder):
        self._programs, self._folder, self._running = programs / "bin", folder, contextlib.ExitStack()
        self.http, self.url = f"127.0.0.1:{harness.free_port()}", "s3://data"

    def environment(self, http=None):
        return {
            "HOME": self._folder,
            "AWS_ENDPOINT_URL": f"http://{http or self.http}",
            "AWS_ACCESS_KEY_ID": self.KEY,
            "AWS_SECRET_ACCESS_KEY": self.SECRET,
        }

    def start(self):
        settings = {"MINIO_ROOT_USER": self.KEY, "MINIO_ROOT_PASSWORD": self.SECRET, "HOME": self._folder}
        settings |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_SITE_REGION": "eu-north-1"}
        command = ["server", "--address", self.http, self._folder / "objects"]
        self._server = self._running.enter_context(
            harness.Background(self._programs / "minio", *command, env=settings)
        )
        self._server.wait_for(
            lambda: self._curl(f"http://{self.http}/", status=None).returncode == 0, "an answer"
        )

    def stop(self):
        self._server.process.kill()
        self._running.close()

    def __enter__(self):
        self.start()
        self._curl("-XPUT", f"http://{self.http}/data")
        return self

    def __exit__(self, *_):
        self.stop()

    def _curl(self, *args, **how):
        sign = ["--aws-sigv4", "aws:amz:eu-north-1:s3", "--user", f"{self.KEY}:{self.SECRET}"]
        return harness.run(self._programs / "curl", "-sSfg", "--noproxy", "*", *sign, *args, **how)

    def _address(self, path):
        return f"http://{self.http}/data/{urllib.parse.quote(path)}"

    def put(self, files):
        self._curl(*(word for path, source in files.items() for word in ("-T", source, self._address(path))))

    def get(self, path):
        self._curl("-o", self._folder / "fetched", self._address(path))
        return (self._folder / "fetched").read_bytes()

    def names(self, folder):
        query = f"delimiter=%2F&list-type=2&prefix={urllib.parse.quote(folder + '/', safe='')}"
        listing = ElementTree.fromstring(self._curl(f"http://{self.http}/data?{query}").stdout)
        keys = [key.text for key in listing.iterfind("{*}*/{*}Key")] + [
            key.text for key in listing.iterfind("{*}*/{*}Prefix")
        ]
        return sorted(name for key in keys if (name := key.removeprefix(folder + "/").rstrip("/")))

    def open_uploads(self):
        return self._curl(f"http://{self.http}/data?uploads=").stdout.count("<Upload>")


class WebHdfs:
    USER = "tester"

    def __init__(self, hdfs):
        self._hdfs, self.http, self.url = hdfs, hdfs.http, hdfs.url
        self.start, self.stop = hdfs.start, hdfs.stop

    def environment(self, http=None):
        found_by = {"PONTIS_WEBHDFS": http} if http else {"HADOOP_CONF_DIR": self._hdfs.conf_dir}
        return {"HADOOP_USER_NAME": self.USER, **found_by}

    def ask(self, method, path, operation, user=USER):
        address = f"http://{self.http}/webhdfs/v1/{urllib.parse.quote(path)}?user.name={user}&op={operation}"
        with OPENER.open(urllib.request.Request(address, method=method), timeout=60) as reply:
            return reply.read()

    def put(self, files):
        for path, source in files.items():
            address = json.loads(self.ask("PUT", path, "CREATE&overwrite=true&noredirect=true"))["Location"]
            address = urllib.parse.quote(address, string.punctuation)  # it comes with raw UTF-8
            OPENER.open(
                urllib.request.Request(address, source.read_bytes(), method="PUT"), timeout=60
            ).close()

    def get(self, path):
        return self.ask("GET", path, "OPEN")

    def names(self, folder):
        listing = json.loads(self.ask("GET", folder, "LISTSTATUS"))
        return sorted(entry["pathSuffix"] for entry in listing["FileStatuses"]["FileStatus"])


class Tripwire:
    """A relay to a store that notes each request, and can hold one back or have one kill the store."""

    def __init__(self, store):
        self._store, self._armed, self._restart, self.requests = store, None, None, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.environment = store.environment(f"127.0.0.1:{self._listener.getsockname()[1]}")
        self._lock, self.on_request = threading.Lock(), lambda request: None
        threading.Thread(target=self._accept, daemon=True).start()

    @contextlib.contextmanager
    def restarting_at(self, pattern, count=1):
        """The store is killed at the `count`th request that matches, and started again."""
        self._armed, self._restart = [re.compile(pattern), count], None
        yield
        assert self._restart, f"no request matched {pattern}: {self.requests[-20:]}"
        assert self._restart.wait(harness.TIME_LIMIT), "the store did not start again"

    def _trips(self, data):
        line = re.match(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1.1\r\n", data)
        if line:
            self.on_request(f"{line[1].decode()} {line[2].decode()}")
        with self._lock:
            if line:
                self.requests.append(f"{line[1].decode()} {line[2].decode()}")
            if not line or not self._armed or not self._armed[0].search(self.requests[-1]):
                return False
            self._armed[1] -= 1
            if self._armed[1]:
                return False
            self._armed, self._restart = None, threading.Event()
            self._store.stop()
        threading.Thread(target=self._start_again, daemon=True).start()
        return True

    def _start_again(self):
        self._store.start()
        self._restart.set()
        threading.Event().wait()  # a child ends with the thread that started it

    def _accept(self):
        host, port = self._store.http.split(":")
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection((host, int(port)))
                except OSError:
                    near.close()
                    continue
                threading.Thread(target=self._pump, args=(near, far, self._trips), daemon=True).start()
                threading.Thread(target=self._pump, args=(far, near, lambda _: False), daemon=True).start()

    @staticmethod
    def _pump(source, sink, trips):
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 20)) and not trips(data):
                sink.sendall(data)
        for peer in (source, sink):
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
        source.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
