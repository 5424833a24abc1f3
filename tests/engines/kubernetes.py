"""A real Kubernetes control plane on loopback, and a stand-in node whose containers are plain processes."""

import base64
import contextlib
import json
import random
import secrets
import shutil
from pathlib import Path

import harness

CONTROLLERS = "job,statefulset,deployment,replicaset,disruption,serviceaccount"


class ControlPlane:
    def __init__(self, programs, folder, stack):
        self._programs, self._config = programs / "bin", folder / "kubeconfig"

        def start(name, *args):
            process = stack.enter_context(harness.Background(self._programs / name, *args))
            stack.callback(process.kill)
            return process

        etcd, peers = (f"http://127.0.0.1:{harness.free_port()}" for _ in range(2))
        urls = [f"--{name}-urls={etcd}" for name in ("listen-client", "advertise-client")]
        urls += [f"--{name}-urls={peers}" for name in ("listen-peer", "initial-advertise-peer")]
        start("etcd", f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}", *urls)

        port, token, key = harness.free_port(), secrets.token_hex(), folder / "accounts.key"
        (folder / "tokens").write_text(f"{token},tester,tester,system:masters\n")
        harness.run(Path(shutil.which("openssl")), "genrsa", "-out", key, 2048)
        server = start(
            "kube-apiserver",
            *(f"--etcd-servers={etcd}", f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *(f"--service-account-issuer=https://127.0.0.1:{port}", "--authorization-mode=RBAC"),
            *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24"),
        )
        cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.write_text(json.dumps(config))

        def is_ready():
            return self.kubectl("get", "--raw", "/readyz", status=None).stdout == "ok"

        server.wait_for(is_ready, "readiness")
        own = [f"--kubeconfig={self._config}", "--secure-port=0", "--leader-elect=false"]
        start("kube-controller-manager", *own, f"--controllers={CONTROLLERS}")

    def kubectl(self, *args, **how):
        own = [f"--kubeconfig={self._config}", f"--cache-dir={self._config.parent}/cache"]
        return harness.run(self._programs / "kubectl", *own, *args, **how)


class Namespace:
    """One that admits only pods of the restricted security profile."""

    def __init__(self, plane):
        self._plane, self.name = plane, f"test-{secrets.token_hex(4)}"
        plane.kubectl("create", "namespace", self.name)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        plane.kubectl("label", "namespace", self.name, *labels)

    def kubectl(self, *args, **how):
        return self._plane.kubectl("--namespace", self.name, *args, **how)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json").stdout)


class Node:
    """Does the least of a kubelet's work: no image, no isolation, and an address of 127/8 for each pod."""

    def __init__(self, namespace, folder, stack):
        self._namespace, self._folder, self._stack = namespace, folder, stack
        self._network = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        self.pods, self.processes, self.addresses, self._ended = {}, {}, {}, set()

    def sync(self, component):
        """Starts that component's new pods, and reports those that have ended. Names the rest."""
        selector = f"--selector=app.kubernetes.io/component={component}"
        running = []
        for pod in self._namespace.get("pods", selector)["items"]:
            name = pod["metadata"]["name"]
            if name not in self.pods:
                self._start(name, pod)
            status = self.processes[name].process.poll()
            if status is None:
                running.append(name)
            elif name not in self._ended:
                self._ended.add(name)
                state = {"terminated": {"exitCode": status if status >= 0 else 128 - status}}
                container = {"name": pod["spec"]["containers"][0]["name"], "state": state}
                self.report(name, phase="Failed" if status else "Succeeded", containerStatuses=[container])
        return running

    def report(self, name, **status):
        patch = json.dumps({"status": status})
        command = ["patch", "pod", name, "--subresource=status", "--type=merge", "-p", patch]
        done = self._namespace.kubectl(*command, status=None)
        # A Job that is over deletes the pods that it still has.
        assert not done.returncode or "(NotFound)" in done.stderr, done.stderr

    def probe_target(self, name, probe):
        """The address, port and path that the pod's manifest gives for a probe."""
        (container,) = self.pods[name]["spec"]["containers"]
        action = container[probe].get("httpGet") or container[probe]["tcpSocket"]
        (port,) = (port["containerPort"] for port in container["ports"] if port["name"] == action["port"])
        return self.addresses[name], port, action.get("path")

    def _start(self, name, pod):
        self.pods[name], self.addresses[name] = pod, f"{self._network}.{len(self.addresses) + 1}"
        (container,) = pod["spec"]["containers"]
        words = container["command"] + container.get("args", [])
        # Kubernetes would rewrite these, and this does not.
        assert not any("$$" in word or "$(" in word.replace("$((", "") for word in words)
        folder = self._folder / name
        folder.mkdir()
        variables = {"PATH": f"{harness.BUILD}/bin:/usr/bin:/bin", "HOME": folder, **self._variables(name)}
        within = ["env", "-i", "-C", folder, *(f"{key}={value}" for key, value in variables.items())]
        process = harness.Background(Path(shutil.which(words[0])), *words[1:], within=within)
        self.processes[name] = self._stack.enter_context(process)

    def _variables(self, name):
        (container,) = self.pods[name]["spec"]["containers"]
        metadata, found = self.pods[name]["metadata"], {}
        for source in container.get("envFrom", []):
            if "configMapRef" in source:
                found |= self._namespace.get("configmap", source["configMapRef"]["name"])["data"]
            else:
                secret = self._namespace.get("secret", source["secretRef"]["name"])["data"]
                found |= {key: base64.b64decode(value).decode() for key, value in secret.items()}
        fields = {"metadata.name": name, "status.podIP": self.addresses[name]}
        for kind in ("labels", "annotations"):
            fields |= {f"metadata.{kind}['{key}']": value for key, value in metadata.get(kind, {}).items()}
        for variable in container["env"]:
            source = variable.get("valueFrom", {})
            if "fieldRef" in source:
                found[variable["name"]] = fields[source["fieldRef"]["fieldPath"]]
            elif "secretKeyRef" in source:
                secret = self._namespace.get("secret", source["secretKeyRef"]["name"])["data"]
                found[variable["name"]] = base64.b64decode(secret[source["secretKeyRef"]["key"]]).decode()
            elif "resourceFieldRef" in source:
                kind, resource = source["resourceFieldRef"]["resource"].split(".")
                found[variable["name"]] = container["resources"][kind][resource]
            else:
                found[variable["name"]] = variable["value"]
        return found


@contextlib.contextmanager
def control_plane(programs, folder):
    with contextlib.ExitStack() as stack:
        yield ControlPlane(programs, folder, stack)
