"""A server as its operator sees it: by HTTP, by the gRPC health service, and through other people's tools."""

import contextlib
import http.client
import os
import re
import shutil
from pathlib import Path

import grpc
import pytest

import harness

HTTP = "--http_listen=127.0.0.1:0"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"  # each a HealthCheckResponse
CHANNEL = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0), ("grpc.max_receive_message_length", -1)]


def tool(name):
    folders = os.pathsep.join([str(harness.ROOT / "build/tools/bin"), os.environ["PATH"]])
    return Path(shutil.which(name, path=folders) or pytest.skip(f"needs {name}: run tools/setup.sh --tests"))


def address_of(server):
    """Of a graph_server or a graph_ps, once it serves."""
    return server.first_line().removeprefix("serving ")


def dial(server, credentials=None):
    if credentials:
        return grpc.secure_channel(address_of(server), credentials, CHANNEL)
    return grpc.insecure_channel(address_of(server), CHANNEL)


def ask(channel, method, request, service="pontis.Graph"):
    return channel.unary_unary(f"/{service}/{method}")(request, timeout=harness.TIME_LIMIT)


def refusal(*args, **named):
    """The error with which ask() must fail."""
    with pytest.raises(grpc.RpcError) as refused:
        ask(*args, **named)
    return refused.value


def _health_request(service):
    return bytes([10, len(service)]) + service.encode()


def check_health(channel, service=""):
    return ask(channel, "Check", _health_request(service), "grpc.health.v1.Health")


def watch_health(channel, service=""):
    watch = channel.unary_stream("/grpc.health.v1.Health/Watch")
    return watch(_health_request(service), timeout=harness.TIME_LIMIT)


def fetch(server, path, method="GET"):
    """The response of a server that was given HTTP, with its body as `text`."""
    address = server.wait_for(lambda: re.search(r"monitoring at http://(\S+)\n", server.log()), "its page")[1]
    with contextlib.closing(http.client.HTTPConnection(address, timeout=harness.TIME_LIMIT)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


class Metrics:
    """One reading of /metrics."""

    def __init__(self, server):
        self.text = fetch(server, "/metrics").text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", self.text, re.MULTILINE)
        ]

    def series(self, name, **wanted):
        """The labels and value of each sample that has these labels."""
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and wanted.items() <= labels.items()
        ]

    def __call__(self, name, **wanted):
        """Their sum. A counter that has never moved may be absent."""
        series = self.series(name, **wanted)
        assert series or name.endswith("_total"), f"there is no {name} in:\n{self.text}"
        return sum(value for _, value in series)


def await_metric(server, name, value, timeout=harness.TIME_LIMIT, **labels):
    """A call is counted a moment after its caller has the reply."""
    harness.wait_until(lambda: Metrics(server)(name, **labels) == value, f"{name} to be {value}", timeout)


def await_idle(server):
    await_metric(server, "pontis_calls_open", 0)
    return Metrics(server)


def start_idle_ps(start, zk_args, model_dir, *args, **how):
    """A graph_ps whose chief has not come."""
    job = ["--model_dir", model_dir, "--ps_num=1", "--task_index=0", "--peer_timeout=600"]
    return start("graph_ps", *zk_args, *job, *args, **how)
