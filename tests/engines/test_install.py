"""The .deb in a minimal Debian that has nothing but what the package asks for, and conf/Dockerfile."""

import json
import re
import shutil
from pathlib import Path

import pytest

import consumers
import harness

SLOW = 1800  # seconds, for downloads and builds
# Nothing of the test's environment goes in, and nothing that starts there outlives the command.
ENTER = ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
CLEAN = ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND=noninteractive"]
APT = "apt-get -qq --no-install-recommends"
OWN_AUTHORITIES = Path("/usr/local/share/ca-certificates")


def tool(name, *args, **how):
    return harness.run(Path(shutil.which(name)), *args, timeout=SLOW, **how)


def accuracy(done):
    return json.loads(done.stdout.splitlines()[-1])["test_accuracy"]


@pytest.fixture(scope="module")
def minimal_root(engine):
    return engine("debian") / "root"


@pytest.fixture(scope="module")
def package(minimal_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    tool("cpack", "--config", harness.BUILD / "CPackConfig.cmake", "-B", folder, cwd=folder)
    (found,) = folder.glob("pontis_*.deb")
    return found


def test_lintian_has_no_error_but_the_missing_licence(package):
    said = tool("lintian", "--allow-root", "--fail-on", "none", package).stdout
    assert re.findall(r"^E: pontis: (.*)", said, re.MULTILINE) == ["no-copyright-file"], said


def test_the_package_works_with_what_it_declares(package, minimal_root, tmp_path, report):
    root = tmp_path / "root"
    tool("cp", "-a", minimal_root, root)
    shutil.copy(package, root / "tmp")

    def inside(command, user=0, **how):
        who = [f"--root={root}", "--wd=/tmp", f"--setuid={user}", f"--setgid={user}"]
        return tool("unshare", *ENTER, *who, *CLEAN, "sh", "-ec", command, **how)

    inside(f"{APT} update; {APT} install ./{package.name}")
    inside("for program in /usr/bin/graph_*; do $program --version; done", user=1000)
    consumers.write_parquet_edges(root / "tmp/edges.parquet")
    ask = "graph_query --data_dir G --json neighbors a"
    found = inside(f"graph_partition --edges edges.parquet --output G >&2; {ask}", user=1000)
    assert json.loads(found.stdout)["neighbors"] == ["b"]
    alone = accuracy(inside("pontis-demo --output demo", user=1000))
    assert alone > 0.85
    assert "zookeeper" in inside("pontis-demo --cluster", user=1000, status=1).stderr

    recommended = tool("dpkg-deb", "--field", package, "Recommends").stdout.replace(",", " ").strip()
    inside(f"{APT} install {recommended}")
    assert accuracy(inside("pontis-demo --cluster", user=1000)) == alone
    job = "--shards 2 --ps 2 --workers 2 -- --model scalable_sage --model_dir job"
    distributed = accuracy(inside(f"graph_cluster --data_dir demo/graph {job}", user=1000))
    assert distributed > 0.85

    inside(f"{APT} install gcc libc6-dev pkg-config cmake ninja-build")
    answers = set()
    for way, build in consumers.BUILDS.items():
        consumers.write_project(root / "tmp" / way)
        answers.add(inside(f"cd {way}; ({build}) >&2; ./example 17 features data_dir ../demo/graph").stdout)
    assert len(answers) == 1 and re.match(r"\d+ nodes, \d+ edges\n17: \d", answers.pop())

    inside(f"{APT} purge pontis")
    assert not list((root / "usr").rglob("*pontis*"))
    report(f"the demo scores {alone:.3f}, and a job with parameter servers {distributed:.3f}")


@pytest.mark.parametrize(
    ("setup", "cause"), [("", "the CUDA module does not load"), ("--cuda", "no NVIDIA driver is installed")]
)
def test_the_dockerfile_builds_an_image_that_runs_the_demo(minimal_root, tmp_path, setup, cause):
    """By Buildah, in a chroot. The base is the minimal root, so no registry is asked."""
    storage = ["--root", tmp_path / "images", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]

    def buildah(*args, status=0):
        how = {"env": {"BUILDAH_ISOLATION": "chroot", "TMPDIR": tmp_path}, "within": ["unshare", "--mount"]}
        return tool("buildah", *storage, *args, status=status, **how)

    base = buildah("from", "scratch").stdout.strip()
    buildah("add", base, minimal_root, "/")
    if OWN_AUTHORITIES.is_dir():  # PyPI may be behind a mirror that only they vouch for
        buildah("add", base, OWN_AUTHORITIES, OWN_AUTHORITIES)
    buildah("commit", "--rm", base, "localhost/base")
    recipe = ["--file", harness.ROOT / "conf" / "Dockerfile", "--build-arg", "BASE=localhost/base"]
    recipe += ["--build-arg", f"SETUP={setup}"]
    buildah("build", "--pull-never", *recipe, "--tag", "localhost/pontis", harness.ROOT)

    container = buildah("from", "--pull-never", "localhost/pontis").stdout.strip()
    assert buildah("run", container, "sh", "-c", "id -u; command -v gcc || true").stdout == "10001\n"
    assert accuracy(buildah("run", container, "pontis-demo", "--cluster")) > 0.85
    buildah(
        "add", "--chmod=644", container, consumers.write_parquet_edges(tmp_path / "edges.parquet"), "/tmp/"
    )
    buildah("run", container, "graph_partition", "--edges=/tmp/edges.parquet", "--output=imported")
    on_gpu = ["graph_trainer", "--data_dir=G", "--model_dir=M", "--device=cuda"]
    assert cause in buildah("run", container, *on_gpu, status=1).stderr
