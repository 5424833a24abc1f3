"""Certificate authorities for the tests, made with openssl."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import grpc

import harness

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
SIGNING = """[ca]
default_ca = own
[own]
database = index.txt
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
default_days = 30
copy_extensions = copy
policy = policy
[policy]
commonName = supplied
"""


def openssl(*args, **how):
    return harness.run(Path(shutil.which("openssl")), *args, **how)


def as_args(settings):
    """Settings of libpontis, as a program's options."""
    return [f"--{name}={value}" for name, value in settings.items()]


def as_env(settings):
    return {f"PONTIS_{name.upper()}": value for name, value in settings.items()}


@dataclass
class Identity:
    cert: Path
    key: Path

    @property
    def settings(self):
        return {"tls_cert": self.cert, "tls_key": self.key}

    def secret_lines(self):
        """The key's base64, less a last line that may be short enough to occur by chance."""
        return [line for line in self.key.read_text().splitlines() if len(line) == 64]


class Authority:
    def __init__(self, folder):
        self.folder, self.cert = folder, folder / "ca.pem"
        (folder / "index.txt").touch()
        (folder / "signing.cnf").write_text(SIGNING)
        subject = ["-subj", f"/CN={folder.name}", "-days", 30]
        openssl("req", "-x509", *NEW_KEY, *subject, "-keyout", "ca.key", "-out", self.cert, cwd=folder)

    def issue(self, name, *validity, hosts="IP:127.0.0.1"):
        """A certificate for servers and clients alike. `validity` is options of `openssl ca`."""
        made = Identity(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}"]
        request = openssl("req", "-new", *NEW_KEY, *subject, "-keyout", made.key).stdout
        (self.folder / "request.pem").write_text(request)
        signer = ["-config", "signing.cnf", "-cert", self.cert, "-keyfile", "ca.key", "-batch", "-notext"]
        openssl("ca", *signer, *validity, "-in", "request.pem", "-out", made.cert, cwd=self.folder)
        return made

    def mutual(self, identity):
        """The settings of a process that presents `identity`, and trusts this authority."""
        return identity.settings | {"tls_ca": self.cert}

    def credentials(self, identity=None):
        """For a grpcio client."""
        own = [identity.key.read_bytes(), identity.cert.read_bytes()] if identity else []
        return grpc.ssl_channel_credentials(self.cert.read_bytes(), *own)
