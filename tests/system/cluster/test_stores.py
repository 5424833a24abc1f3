"""What real stores do only rarely, played by a scripted HTTP server. tests/engines has the real ones."""

import base64
import datetime
import hashlib
import http.server
import json
import re
import threading
import time
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pytest

import harness

EDGES = b"src,dst\n" + b"".join(b"%d,%d\n" % (i, i + 1) for i in range(30_000))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.key, self.query = unquote(urlsplit(self.path).path), parse_qs(urlsplit(self.path).query, True)
        self.server.requests.append(f"{self.command} {self.path}")
        for quirk in self.server.quirks:
            if quirk[1] and re.search(quirk[0], self.server.requests[-1]):
                quirk[1] -= 1
                return quirk[2](self)
        return self.server.usually(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_CONNECT = answer

    def send(self, status, body=b"", headers=None, cut=None):
        body = body if isinstance(body, bytes) else body.encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body[:cut])
        self.close_connection = cut is not None

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(cleanup):
    """A quirk is [pattern, times, answer], and comes before the usual answer."""

    def serve(usually, *quirks, host="127.0.0.1"):
        server = cleanup.enter_context(http.server.ThreadingHTTPServer((host, 0), Handler))
        server.usually, server.quirks, server.requests = usually, [list(quirk) for quirk in quirks], []
        server.address, server.objects, server.parts = (
            f"{host}:{server.server_port}",
            {"/b/e.csv": EDGES},
            {},
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cleanup.callback(server.shutdown)
        return server

    return serve


def s3_error(status, code, more=""):
    return lambda request: request.send(
        status, f"<Error><Code>{code}</Code><Message>Its words.</Message>{more}</Error>"
    )


def s3(request, cut=None):
    objects, parts, query = request.server.objects, request.server.parts, request.query
    if "list-type" in query:
        keys = [key[3:] for key in objects if key[3:].startswith(query["prefix"][0])]
        listed = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in keys)
        return request.send(200, f"<ListBucketResult><Name>b</Name>{listed}</ListBucketResult>")
    if "uploads" in query:
        return request.send(200, "<R><UploadId>a+b/c</UploadId></R>")
    if "partNumber" in query:
        parts[int(query["partNumber"][0])] = request.body
        return request.send(200, headers={"ETag": '"part"'})
    if request.command == "POST":
        assert query["uploadId"] == ["a+b/c"] and request.body.count(b"<Part>") == len(parts)
        objects[request.key] = b"".join(parts[number] for number in sorted(parts))
        return request.send(200, "<CompleteMultipartUploadResult/>")
    if request.command == "PUT":
        objects[request.key] = request.body
    if request.command == "DELETE":
        parts.clear() if query else objects.pop(request.key)
    if request.command in ("PUT", "DELETE"):
        return request.send(200)
    if request.key not in objects:
        return s3_error(404, "NoSuchKey")(request)
    first, last = map(int, re.findall(r"\d+", request.headers.get("Range", f"0-{2**40}")))
    status = 206 if "Range" in request.headers else 200
    return request.send(status, objects[request.key][first : last + 1], {"ETag": '"one"'}, cut)


@pytest.fixture
def partition(tmp_path):
    """Never finds this machine's own settings, nor any store but the test's."""

    def partition(server, *args, status=0, **variables):
        env = dict.fromkeys(
            ["AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION", "PONTIS_WEBHDFS"], ""
        )
        env |= dict.fromkeys(["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_CA_BUNDLE"], "")
        env |= dict.fromkeys(["AWS_DEFAULT_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ENDPOINT_URL"], "")
        env |= {
            "AWS_ENDPOINT_URL_S3": f"http://{server.address}",
            "AWS_ACCESS_KEY_ID": "id",
            "AWS_SECRET_ACCESS_KEY": "secret",
        }
        env |= {"HOME": tmp_path, "HADOOP_CONF_DIR": tmp_path, "no_proxy": "*"} | variables
        return harness.run("graph_partition", *args, env=env, status=status).stderr

    return partition


@pytest.fixture
def read(partition, tmp_path):
    def read(server, url, status=0, **variables):
        log = partition(
            server, "--edges", url, "--output", tmp_path / "G", "--overwrite", status=status, **variables
        )
        assert status or harness.query(tmp_path / "G", "info")[0]["edges"] == 30_000
        return log

    return read


@pytest.mark.parametrize(
    "quirk",
    [
        s3_error(503, "SlowDown"),
        s3_error(500, "InternalError"),
        s3_error(400, "RequestTimeout"),
        lambda request: s3(request, cut=100),
    ],
    ids=["slow down", "internal", "timeout", "cut off"],
)
def test_a_passing_failure_is_retried(serve, read, quirk):
    server = serve(s3, ("GET /b/e.csv", 3, quirk))
    read(server, "s3://b/e.csv")
    assert not server.quirks[0][1]


@pytest.mark.parametrize(
    ("quirk", "words"),
    [
        (s3_error(503, "SlowDown"), r"gave up after .* \(PONTIS_STORE_TIMEOUT\): SlowDown: Its words"),
        (s3_error(403, "InvalidObjectState"), "read s3://b/e.csv: InvalidObjectState: Its words"),
        (s3_error(412, "PreconditionFailed"), "replaced while it was being read"),
        (lambda request: request.send(200, EDGES), "ignores ranges"),
        (lambda request: request.send(404, "<html>a proxy</html>"), "HTTP 404: <html>a proxy"),
    ],
)
def test_a_lasting_failure_is_named(serve, read, quirk, words):
    assert re.search(
        words, read(serve(s3, ("GET /b/e.csv", -1, quirk)), "s3://b/e.csv", 1, PONTIS_STORE_TIMEOUT=0.2)
    )


def test_a_bucket_in_another_region_is_found(serve, read):
    def in_paris(request):
        if "/eu-west-3/s3/" not in request.headers["Authorization"]:
            return request.send(301, headers={"x-amz-bucket-region": "eu-west-3"})
        assert request.headers["x-amz-security-token"] == "token"
        return s3(request)

    read(serve(in_paris), "s3://b/e.csv", AWS_SESSION_TOKEN="token")


def only_under_team(request):
    key = request.query["prefix"][0] if "list-type" in request.query else request.key.removeprefix("/b/")
    return s3(request) if key.startswith("team/") else s3_error(403, "AccessDenied")(request)


def test_a_grant_of_one_prefix_is_enough(serve, partition, read, tmp_path):
    server = serve(only_under_team)
    (tmp_path / "e.csv").write_bytes(EDGES)
    for output in (["s3://b/team/new/G"], ["s3://b/team", "--overwrite"]):
        partition(server, "--edges", tmp_path / "e.csv", "--output", *output)
        partition(server, "--verify", output[0])
    server.objects["/b/team/e.csv"] = EDGES
    read(server, "s3://b/team/*.csv")
    for url in ("s3://b/e.csv", "s3://b/*.csv", "s3://b/other/", "s3://b"):
        assert "AccessDenied" in read(server, url, 1)


def test_a_denied_file_does_not_pass_for_absent(serve, read):
    server = serve(s3, ("/b/e.csv", -1, s3_error(403, "AccessDenied")))
    assert "AccessDenied" in read(server, "s3://b/e.csv", 1)


def test_a_profile_is_read_as_amazons_tools_read_it(serve, read, tmp_path):
    (tmp_path / "keys").write_text("[default]\nregion =\nAWS_ACCESS_KEY_ID=mine\nAWS_Secret_Access_Key=s\n")

    def signed(request):
        is_mine = re.search(r"=mine/\d+/us-east-1/", request.headers.get("Authorization", ""))
        return s3(request) if is_mine else s3_error(403, "InvalidAccessKeyId")(request)

    no_keys = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    read(serve(signed), "s3://b/e.csv", AWS_SHARED_CREDENTIALS_FILE=tmp_path / "keys", **no_keys)


NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
ROLE = "role_arn = arn:aws:iam::1:role/r\nsource_profile = default\n"


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = s\n"


def process(name, **more):
    printed = json.dumps({"Version": 1, "AccessKeyId": name, "SecretAccessKey": "hunter2"} | more)
    return f"credential_process = echo '{printed}'\n"


@pytest.fixture
def signers(serve, read, tmp_path):
    """Reads with these files in ~/.aws. Gives who signed each request, and the log."""

    def signers(config, credentials="", status=0, **variables):
        (tmp_path / ".aws").mkdir(exist_ok=True)
        (tmp_path / ".aws" / "config").write_text(config)
        (tmp_path / ".aws" / "credentials").write_text(credentials)
        seen = []

        def noting(request):
            who = re.search(r"Credential=(\w+)|$", request.headers.get("Authorization", ""))[1]
            seen.append(f"{who}{request.headers.get('x-amz-security-token', '')}")
            return s3(request)

        return seen, read(serve(noting), "s3://b/e.csv", status, **NO_KEYS | variables)

    return signers


@pytest.mark.parametrize(
    ("config", "credentials", "variables", "who"),
    [
        ("", f"[default]\n{keys('a')}[w]\n{keys('b')}", {"AWS_DEFAULT_PROFILE": "w"}, "b"),
        (f'[profile "w w"]\n{keys("a")}', "", {"AWS_PROFILE": "w w"}, "a"),
        (f"[default]\n{keys('a')}aws_session_token = t\n", f"[default]\n{keys('b')}", {}, "b"),
        (f"[default]\n{keys('a')}{process('b', SessionToken='+t')}", "", {}, "b+t"),
        (f"[default]\n{process('a')}", f"[default]\n{keys('b')}", {}, "b"),
        (f"[default]\n{process('a')}", "", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "a"),
        (f"[default]\n{ROLE}", "", {"AWS_ACCESS_KEY_ID": "e", "AWS_SECRET_ACCESS_KEY": "s"}, "e"),
        (f"[profile w]\n{ROLE}[default]\n# {ROLE}{keys('a')}", "", {}, "a"),
    ],
)
def test_keys_come_from_where_botocore_takes_them(signers, config, credentials, variables, who):
    assert set(signers(config, credentials, **variables)[0]) == {who}


@pytest.mark.parametrize(
    ("config", "variables", "words"),
    [
        (f"[default]\n{ROLE}", {}, '"default" has role_arn.*credential_process'),
        ("[profile w]\nrole_arn: arn:r\n", {"AWS_DEFAULT_PROFILE": "w"}, '"w" has role_arn'),
        ("[default]\nsso_session = s\nsso_account_id = 1\n", {}, "has sso_account_id"),
        ("", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "AWS_WEB_IDENTITY_TOKEN_FILE is set"),
        ("", {"AWS_DEFAULT_PROFILE": "absent"}, '"absent" is in neither'),
        ("[profile p]\ncredential_process = exit 3\n", {"AWS_PROFILE": "p"}, "process: .*status 3"),
        ("[profile p]\ncredential_process = echo hunter2\n", {"AWS_PROFILE": "p"}, "must print JSON"),
        (f"[profile p]\n{process('a', Version=2)}", {"AWS_PROFILE": "p"}, "must print JSON"),
        (f"[profile p]\n{process('a', Expiration='soon')}", {"AWS_PROFILE": "p"}, "Expiration is not"),
        ("[default]\ns3 =\n  addressing_style = host\n", {}, "auto, path or virtual"),
    ],
)
def test_a_profile_that_cannot_be_followed_is_refused(signers, config, variables, words):
    seen, log = signers(config, f"[default]\n{keys('a')}[w]\n{keys('b')}", 1, **variables)
    assert re.search(words, log) and not seen and "hunter2" not in log


@pytest.mark.parametrize(("hours_left", "zone"), [(1, -5), (-1, 5)])
def test_a_credential_process_runs_again_only_when_its_keys_expire(signers, tmp_path, hours_left, zone):
    now = datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=zone)))
    command = process("a", Expiration=(now + datetime.timedelta(hours=hours_left)).isoformat()).strip()
    seen, _ = signers(f"[default]\n{command} && echo >>{tmp_path}/runs\n")
    assert len(seen) > 1 and (tmp_path / "runs").stat().st_size == (1 if hours_left > 0 else len(seen))


def test_an_endpoint_may_be_in_a_services_section(serve, read, tmp_path):
    server, other = serve(s3), serve(s3)
    (tmp_path / "config").write_text(
        f"[default]\nservices = own\nendpoint_url = http://{other.address}\n[services own]\n"
        f"s3 =\n  endpoint_url = http://{server.address}\nsqs =\n  endpoint_url = http://{other.address}\n"
    )
    read(server, "s3://b/e.csv", AWS_CONFIG_FILE=tmp_path / "config", AWS_ENDPOINT_URL_S3="")
    assert not other.requests


@pytest.mark.parametrize("style", ["virtual", "auto", "path"])
def test_a_store_may_take_only_virtual_hosts(serve, read, tmp_path, style):
    refused = []

    def oss(request):
        if not request.headers["Host"].startswith("b."):
            refused.append(request.path)
            return s3_error(403, "SecondLevelDomainForbidden")(request)
        request.key = f"/b{request.key}"
        return s3(request)

    server = serve(oss)
    (tmp_path / "config").write_text(f"[default]\ns3 =\n    addressing_style = {style}\nregion = here\n")
    # libcurl itself takes every name under "localhost" for loopback.
    own = {
        "AWS_ENDPOINT_URL_S3": f"http://localhost:{server.server_port}/",
        "AWS_CONFIG_FILE": tmp_path / "config",
    }
    log = read(server, "s3://b/e.csv", int(style == "path"), **own)
    assert ("SecondLevelDomainForbidden" in log, bool(refused)) == (style == "path", style != "virtual")


@pytest.fixture
def large(tmp_path):
    np.save(tmp_path / "edge_index.npy", np.array([[0], [1]]))
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((5000, 1000), np.float32))
    return ["--numpy", tmp_path, "--num_partitions=1", "--output", "s3://b/G"]


def test_an_upload_outlasts_a_late_error_and_its_own_loss(serve, partition, large):
    late, lost = s3_error(200, "InternalError"), s3_error(404, "NoSuchUpload")
    server = serve(
        s3,
        ("partNumber=2", 1, s3_error(503, "SlowDown")),
        ("POST .*uploadId", 1, late),
        ("POST .*uploadId", 1, lost),
    )
    partition(server, *large)
    assert sum("partNumber=1" in request for request in server.requests) == 2
    partition(server, "--verify", "s3://b/G")


def test_a_late_error_may_follow_blanks(serve, partition, large):
    late = ' \n <?xml version="1.0"?><Error><Code>InternalError</Code></Error>'
    server = serve(s3, ("POST .*uploadId", 1, lambda request: request.send(200, late)))
    partition(server, *large)
    assert [times for _, times, _ in server.quirks] == [0]
    partition(server, "--verify", "s3://b/G")


@pytest.mark.slow
def test_an_upload_may_take_long_to_complete(serve, partition, large):
    def slowly(request):
        answer = b"<CompleteMultipartUploadResult/>"
        request.send(200, headers={"Content-Length": 9 + len(answer)})
        for _ in range(9):
            time.sleep(5)
            request.wfile.write(b" ")
        request.wfile.write(answer)

    server = serve(s3, ("POST .*uploadId", -1, slowly))
    partition(server, *large, PONTIS_STORE_TIMEOUT=0)
    assert sum(bool(re.match("POST .*uploadId", request)) for request in server.requests) == 1


def test_a_bucket_may_have_object_lock(serve, partition, large):
    def locked(request):
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        is_sound = request.command != "PUT" or request.headers.get("Content-MD5") == digest
        return s3(request) if is_sound else s3_error(400, "InvalidRequest")(request)

    server = serve(locked, ("partNumber=2", 1, s3_error(400, "BadDigest")))
    partition(server, *large)
    partition(server, "--verify", "s3://b/G")


def test_a_failed_upload_leaves_nothing(serve, partition, large):
    server = serve(s3, ("partNumber=2", -1, s3_error(403, "AccessDenied")))
    assert "AccessDenied" in partition(server, *large, status=1)
    assert not server.parts and list(server.objects) == ["/b/e.csv"]


def hdfs_error(name, status=403):
    return lambda request: request.send(
        status, json.dumps({"RemoteException": {"exception": name, "message": "Its words.\n\tat a trace"}})
    )


def hdfs(request, changed=1):
    if request.query["op"] == ["GETFILESTATUS"]:
        return request.send(
            200,
            json.dumps({"FileStatus": {"type": "FILE", "length": len(EDGES), "modificationTime": changed}}),
        )
    if "datanode" not in request.query:
        return request.send(
            307, headers={"Location": f"http://{request.server.address}{request.path}&datanode=1"}
        )
    first = int(request.query["offset"][0])
    return request.send(200, EDGES[first : first + int(request.query["length"][0])])


def write_hadoop_conf(path, **properties):
    listed = "".join(
        f"<property><name>{name}</name><value>\n {value}\n</value></property>"
        for name, value in properties.items()
    )
    path.write_text(f"<?xml version='1.0'?><configuration><!-- a note -->{listed}</configuration>")


def test_the_active_name_node_is_found_through_hadoops_configuration(serve, read, tmp_path):
    standby, active = (
        serve(hdfs_error("StandbyException")),
        serve(hdfs, ("OPEN", 2, hdfs_error("SafeModeException"))),
    )
    write_hadoop_conf(tmp_path / "core-site.xml", **{"fs.defaultFS": "hdfs://prod", "host": "127.0.0.1"})
    settings = {"dfs.ha.namenodes.prod": "a, b", "dfs.namenode.http-address.prod.a": standby.address}
    settings |= {
        "dfs.namenode.rpc-address.prod.b": "${host}:1",
        "dfs.namenode.http-address.prod.b": f"0.0.0.0:{active.server_port}",
    }
    write_hadoop_conf(tmp_path / "hdfs-site.xml", **settings)
    for url in ("hdfs://prod/e.csv", "hdfs:///e.csv"):
        read(active, url, HADOOP_USER_NAME="a user")
    assert len(standby.requests) <= 4 and all("user.name=a%20user" in request for request in active.requests)


@pytest.mark.parametrize(
    ("quirk", "words"),
    [
        (("OPEN", -1, hdfs_error("AccessControlException")), "AccessControlException: Its words.\n$"),
        (("datanode", -1, lambda request: request.send(200, b"src")), "sent less than was asked for"),
        (("STATUS", -1, lambda request: hdfs(request, len(request.server.requests))), "replaced while"),
        (("STATUS", -1, lambda request: request.send(200, "<html>")), "not WebHDFS's"),
        ((".", -1, lambda request: request.send(401, "Authentication required")), "Kerberos"),
    ],
)
def test_hdfs_never_passes_for_whole_what_is_not(serve, read, quirk, words):
    server = serve(hdfs, quirk)
    assert re.search(words, read(server, f"webhdfs://{server.address}/e.csv", 1, PONTIS_STORE_TIMEOUT=0.2))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("gs://b/e.csv", "no known store"),
        ("s3:///e.csv", "no bucket"),
        ("s3://b/../e.csv", ".. in"),
        ("s3://id:hunter2@b/e", "no user"),
        ("s3://id:hunter2/more@b/e", "no user"),
        ("s3://id:12/hunter2@b/e", "no user"),
        ("hdfs://me:a+hunter2/more@127.0.0.1/e", "no user"),
    ],
)
def test_a_wrong_url_is_a_wrong_call(serve, read, url, words):
    server = serve(s3)
    log = read(server, url, 2, PONTIS_WEBHDFS=server.address)
    assert words in log and "hunter2" not in log and not server.requests


@pytest.mark.parametrize("output", ["s3:/b/G", "S3://b/G", "hdfs:/G"])
def test_a_mistyped_url_makes_no_local_folder(serve, partition, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    log = partition(serve(s3), "--edges", "s3://b/e.csv", "--output", output, status=2)
    assert ":// for a URL" in log and not list(tmp_path.iterdir())


def test_an_address_may_end_in_a_slash_and_a_path_have_an_at_sign(serve, read):
    server = serve(hdfs)
    read(server, "hdfs://127.0.0.1:1/me@home/e.csv", PONTIS_WEBHDFS=f"http://{server.address}/")
    assert all(request.startswith("GET /webhdfs/") for request in server.requests)


def cluster(data_nodes):
    """A router or a name node, which offers the first data node whose IP address is not excluded."""

    def name_node(request):
        files, path, [op] = (
            request.server.objects,
            request.key.removeprefix("/webhdfs/v1").rstrip("/"),
            request.query["op"],
        )
        names = {name[len(path) + 1 :].split("/")[0] for name in files if name.startswith(f"{path}/")}
        if op in ("OPEN", "CREATE"):
            excluded = request.query.get("excludedatanodes", [""])[0].split(",")
            for address in data_nodes:
                if address.split(":")[0].replace("localhost", "127.0.0.1") not in excluded:
                    return request.send(307, headers={"Location": f"http://{address}{request.path}"})
            return hdfs_error("IOException")(request)
        if op == "LISTSTATUS_BATCH":
            return hdfs_error("UnsupportedOperationException", 400)(request)
        answer = {"boolean": True}
        if op == "LISTSTATUS":
            answer = {"FileStatuses": {"FileStatus": [{"pathSuffix": name} for name in names if name]}}
        elif op == "GETFILESTATUS" and not names and path not in files:
            return hdfs_error("FileNotFoundException", 404)(request)
        elif op == "GETFILESTATUS":
            kind = "DIRECTORY" if names else "FILE"
            answer = {"FileStatus": {"type": kind, "length": len(files.get(path, "")), "modificationTime": 1}}
        elif op == "RENAME":
            files[request.query["destination"][0]] = files.pop(path)
        elif op == "MKDIRS":
            files[f"{path}/"] = b""
        else:
            files.pop(path, None)
        return request.send(200, json.dumps(answer))

    return name_node


def data_node(request):
    files, path = request.server.objects, request.key.removeprefix("/webhdfs/v1")
    if request.command == "PUT":
        files[path] = request.body
        return request.send(201)
    return request.send(
        200, files[path][int(request.query["offset"][0]) :][: int(request.query["length"][0])]
    )


def test_a_router_lists_folders(serve, read):
    router = serve(cluster([serve(data_node).address]))
    read(router, f"webhdfs://{router.address}/b/*.csv")


@pytest.mark.parametrize("fault", ["dead", "named", "cut off"])
def test_a_failing_data_node_is_avoided(serve, partition, tmp_path, fault):
    (tmp_path / "e.csv").write_bytes(EDGES)
    sound = serve(data_node, host="127.0.0.2")
    broken = serve(lambda request: request.send(200 if request.command == "GET" else 500, b"src"))
    with harness.dead_address() as dead:
        first = {"dead": dead, "named": dead.replace("127.0.0.1", "localhost"), "cut off": broken.address}
        server = serve(cluster([first[fault], sound.address]))
        server.objects = sound.objects
        graph = f"webhdfs://{server.address}/G"
        partition(
            server,
            "--edges",
            tmp_path / "e.csv",
            "--num_partitions=1",
            "--output",
            graph,
            PONTIS_STORE_TIMEOUT=2,
        )
        partition(server, "--verify", graph, PONTIS_STORE_TIMEOUT=2)
    assert len(broken.requests) == (2 if fault == "cut off" else 0)


def test_the_only_data_node_gets_another_chance(serve, read):
    only = serve(data_node, ("OPEN", 2, lambda request: request.send(500)))
    server = serve(cluster([only.address]))
    read(server, f"webhdfs://{server.address}/b/e.csv")


def test_a_kerberos_ticket_goes_without_a_user_name(serve, read):
    """The mock takes whoever comes back after its challenge to have a ticket."""
    server = serve(
        hdfs,
        (".", 1, lambda request: request.send(401, headers={"WWW-Authenticate": "Negotiate"})),
        ("user.name", -1, hdfs_error("SecurityException")),
    )
    read(server, f"webhdfs://{server.address}/e.csv", HADOOP_USER_NAME="local")


def test_a_proxy_sees_no_token(serve, read):
    proxy, server = serve(lambda request: request.send(502)), serve(hdfs)
    own = dict.fromkeys(["http_proxy", "https_proxy", "all_proxy"], f"http://{proxy.address}")
    own |= {"no_proxy": "", "NO_PROXY": "", "PONTIS_STORE_TIMEOUT": 0}
    read(server, f"webhdfs://{server.address}/e.csv", PONTIS_WEBHDFS_TOKEN="hunter2", **own)
    read(serve(s3), "s3://b/e.csv", AWS_SESSION_TOKEN="hunter2", **own)
    read(server, f"swebhdfs://{server.address}/e.csv", 1, **own)
    assert not proxy.requests
    read(server, "s3://b/e.csv", 1, AWS_ENDPOINT_URL_S3=f"https://{server.address}", **own)
    assert proxy.requests == [f"CONNECT {server.address}"]
