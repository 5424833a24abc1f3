"""conf/kubernetes under a real API server and real controllers. The pods' commands run as local processes."""

import contextlib
import http.client
import json
import shutil
import signal
import socket

import pytest

import harness
import kubernetes
import stores

MANIFESTS = harness.ROOT / "conf" / "kubernetes"
APPLY = ["apply", "--validate=strict", "--warnings-as-errors", "--kustomize"]
ARGUMENTS = '[--model, scalable_sage, --fanouts, "10,10"]'


@pytest.fixture(scope="module")
def plane(engine, tmp_path_factory):
    with kubernetes.control_plane(engine("kubernetes"), tmp_path_factory.mktemp("kubernetes")) as started:
        yield started


@pytest.fixture
def namespace(plane):
    return kubernetes.Namespace(plane)


def edited(folder, file, old, new):
    copy = shutil.copytree(MANIFESTS, folder / "manifests")
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    return copy


def test_the_manifests_are_accepted(namespace):
    assert namespace.kubectl(*APPLY, MANIFESTS).stdout.count(" created\n") == 8
    harness.wait_until(lambda: len(namespace.get("pods")["items"]) == 9, "the pods", pause=0.2)
    servers = namespace.get("pods", "--selector=app.kubernetes.io/component=graph-server")["items"]
    assert sorted(pod["metadata"]["labels"]["pontis/shard"] for pod in servers) == ["0", "0", "1", "1"]
    for pod in servers:
        rule = pod["spec"]["topologySpreadConstraints"][0]
        assert (rule["whenUnsatisfiable"], rule["matchLabelKeys"]) == ("DoNotSchedule", ["pontis/shard"])


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("graph-servers.yaml", "readinessProbe", "readynessProbe", "unknown field"),
        ("training.yaml", "restartPolicy: Never", "restartPolicy: Always", "restartPolicy"),
        ("zookeeper.yaml", "runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ],
)
def test_a_broken_one_is_refused(file, old, new, words, namespace, tmp_path):
    assert words in namespace.kubectl(*APPLY, edited(tmp_path, file, old, new), status=1).stderr


def passes(node, pod, probe):
    host, port, path = node.probe_target(pod, probe)
    with contextlib.suppress(OSError):
        if not path:
            socket.create_connection((host, port), 5).close()
            return True
        with contextlib.closing(http.client.HTTPConnection(host, port, timeout=5)) as connection:
            connection.request("GET", path)
            return connection.getresponse().status == 200
    return False


class Deployment:
    """The manifests with their graph on MinIO, and ZooKeeper and the graph servers ready."""

    def __init__(self, namespace, store, folder, stack, manifests):
        self.namespace, self.store = namespace, store
        self.node = kubernetes.Node(namespace, folder, stack)
        keys = {name: value for name, value in store.environment().items() if name.startswith("AWS_")}
        secret = [f"--from-literal={name}={value}" for name, value in keys.items()]
        namespace.kubectl("create", "secret", "generic", "pontis-storage", *secret)
        namespace.kubectl(*APPLY, manifests)

        (zookeeper,) = self.ready("zookeeper", 1)
        # There is no DNS, and no proxy for the Service.
        self.zk_addr = "{}:{}".format(*self.node.probe_target(zookeeper, "readinessProbe"))
        (service_port,) = namespace.get("service", "pontis-zookeeper")["spec"]["ports"]
        given = namespace.get("configmap", "pontis")["data"]["ZK_ADDR"]
        assert given == f"pontis-zookeeper:{service_port['port']}"
        own = {"ZK_ADDR": self.zk_addr, "DATA_DIR": f"{store.url}/graph", "MODEL_DIR": f"{store.url}/model"}
        namespace.kubectl("patch", "configmap", "pontis", "-p", json.dumps({"data": own}))
        self.servers = self.ready("graph-server", 4)

    def ready(self, component, count):
        harness.wait_until(lambda: len(self.node.sync(component)) == count, f"the pods of {component}")
        pods = self.node.sync(component)
        for pod in pods:
            self.node.processes[pod].wait_for(
                lambda p=pod: passes(self.node, p, "readinessProbe"), "readiness"
            )
            assert passes(self.node, pod, "livenessProbe")
            self.node.report(pod, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        return pods

    def verdict(self):
        """Runs the Job's pods until Kubernetes decides."""

        def decided():
            self.node.sync("training")
            conditions = self.namespace.get("job", "pontis-training")["status"].get("conditions")
            return conditions and conditions[0]["reason"]

        return harness.wait_until(decided, "the Job's end", timeout=300, pause=0.5)

    def training_pods(self, index):
        return [pod for pod in self.node.pods if pod.startswith(f"pontis-training-{index}-")]


@pytest.fixture
def deploy(namespace, engine, ring_graph, tmp_path, cleanup):
    store = cleanup.enter_context(stores.Minio(engine("minio"), tmp_path))
    store.put({f"graph/{path.name}": path for path in ring_graph.iterdir()})
    return lambda manifests: Deployment(namespace, store, tmp_path, cleanup, manifests)


def test_the_pods_serve_and_train(deploy, report):
    cluster = deploy(MANIFESTS)
    status = harness.query(["--zk_addr", cluster.zk_addr, "--zk_path", "/pontis"], "status")
    assert sorted(server["shard"] for server in status) == [0, 0, 1, 1]

    def budget():
        return cluster.namespace.get("pdb", "pontis-graph")["status"]

    harness.wait_until(lambda: budget()["currentHealthy"] == 4, "the disruption budget", pause=0.2)
    assert budget()["disruptionsAllowed"] == 1

    assert cluster.verdict() == "SuccessPolicy"
    result = json.loads(cluster.store.get("model/result.json"))
    assert result["test_accuracy"] > 0.9 and not result.get("restarts")
    report(f"test accuracy {result['test_accuracy']}")


def test_the_predictors_serve_the_trained_model_to_those_with_the_token(deploy, tmp_path):
    cluster = deploy(edited(tmp_path, "kustomization.yaml", "# - predictor.yaml", "- predictor.yaml"))
    cluster.namespace.kubectl("create", "secret", "generic", "pontis-predictor", "--from-literal=token=abc")
    assert cluster.verdict() == "SuccessPolicy"
    service = cluster.namespace.get("service", "pontis-predictor")["spec"]

    def status(pod, token):
        assert service["selector"].items() <= cluster.node.pods[pod]["metadata"]["labels"].items()
        (container,) = cluster.node.pods[pod]["spec"]["containers"]
        ports = {port["name"]: port["containerPort"] for port in container["ports"]}
        target = cluster.node.addresses[pod], ports[service["ports"][0]["targetPort"]]
        with contextlib.closing(http.client.HTTPConnection(*target, timeout=5)) as connection:
            connection.request("POST", "/v1/predict", '{"ids": ["17"]}', {"Authorization": f"Bearer {token}"})
            return connection.getresponse().status

    pods = cluster.ready("predictor", 2)
    assert [status(pod, token) for pod in pods for token in ("abc", "xyz")] == [200, 401] * 2
    ending = cluster.node.processes[pods[0]]
    ending.process.terminate()
    ending.wait_for(lambda: not passes(cluster.node, pods[0], "readinessProbe"), "the probe to fail")
    assert status(pods[0], "abc") == 200
    ending.wait()


def test_the_gpu_patch_gives_each_pod_a_gpu_and_trains(deploy, tmp_path):
    """The GPUs are the mock's."""
    manifests = edited(tmp_path, "kustomization.yaml", "# patches:", "patches:")
    cluster = deploy(manifests)
    mock = {"data": {"LD_LIBRARY_PATH": str(harness.BUILD / "mock")}}
    cluster.namespace.kubectl("patch", "configmap", "pontis", "-p", json.dumps(mock))
    assert cluster.verdict() == "SuccessPolicy"
    assert json.loads(cluster.store.get("model/result.json"))["test_accuracy"] > 0.9
    for (pod,) in map(cluster.training_pods, range(2)):
        (container,) = cluster.node.pods[pod]["spec"]["containers"]
        assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}
        assert "device: cuda:0" in cluster.node.processes[pod].log()


def test_a_parameter_server_that_is_told_to_stop_is_replaced(deploy, tmp_path):
    cluster = deploy(edited(tmp_path, "training.yaml", ARGUMENTS, '[--num_epochs, "400"]'))

    def has_checkpoint():
        cluster.node.sync("training")
        if "index.json" not in cluster.store.names("model/checkpoints"):
            return False
        # The index is there before any checkpoint, and before the parameter servers have joined.
        index = json.loads(cluster.store.get("model/checkpoints/index.json"))
        return any(checkpoint["steps"] for checkpoint in index["checkpoints"])

    harness.wait_until(has_checkpoint, "a checkpoint", pause=0.2)
    # It lingers for a checkpoint, in which time the job must not finish.
    trainers = [cluster.node.processes[cluster.training_pods(index)[0]].process for index in (0, 1)]
    for trainer in trainers:
        trainer.send_signal(signal.SIGSTOP)
    cluster.node.processes[cluster.training_pods(3)[0]].stop(status=143)
    for trainer in trainers:
        trainer.send_signal(signal.SIGCONT)
    assert cluster.verdict() == "SuccessPolicy"
    assert len(cluster.training_pods(3)) == 2
    assert "ps 1" in [
        restart["process"] for restart in json.loads(cluster.store.get("model/result.json"))["restarts"]
    ]


def test_a_wrong_option_fails_the_job_without_retries(deploy, tmp_path):
    cluster = deploy(edited(tmp_path, "training.yaml", ARGUMENTS, "[--modle, gcn]"))
    assert cluster.verdict() == "PodFailurePolicy"
    assert len(cluster.training_pods(0)) == 1
