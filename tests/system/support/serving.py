"""A graph_predictor for the tests."""

import http.client
import json

import numpy as np

from harness import TIME_LIMIT, Background


class Predictor(Background):
    """It starts at once; reading `address` waits until it serves. `graph` is a folder, or options."""

    def __init__(self, graph, model_dir, *args, **how):
        graph = graph if isinstance(graph, list) else ["--data_dir", graph]
        # Its limits are for users: tests share a small machine, and may run under sanitizers.
        usual = ["--listen=127.0.0.1:0", "--threads=1", "--poll_every=0", f"--request_timeout={TIME_LIMIT}"]
        given = {str(arg).split("=")[0] for arg in args}
        usual = [option for option in usual if option.split("=")[0] not in given]
        super().__init__("graph_predictor", *graph, "--model_dir", model_dir, *usual, *args, **how)

    @property
    def address(self):
        word, address = self.first_line().split(" ")
        assert word == "serving"
        return address

    def send(self, method, path, body=None):
        """The status and the body of the reply."""
        connection = http.client.HTTPConnection(self.address, timeout=2 * TIME_LIMIT)
        try:
            connection.request(method, path, body)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def ask(self, endpoint, status=200, **request):
        found, body = self.send("POST", f"/v1/{endpoint}", json.dumps(request))
        assert found == status, body
        return json.loads(body)

    def refusal(self, endpoint, status, **request):
        return self.ask(endpoint, status, **request)["error"]

    def embed(self, ids, **more):
        return np.array(self.ask("embed", ids=ids, **more)["embeddings"])

    def predict(self, **request):
        return self.ask("predict", **request)["predictions"]

    def recommend(self, node, **more):
        """The ids and their scores, the best first."""
        (found,) = self.ask("recommend", ids=[node], **more)["recommendations"]
        return dict(zip(found["ids"], found["scores"], strict=True))

    def metric(self, name):
        lines = self.send("GET", "/metrics")[1].decode().splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))
