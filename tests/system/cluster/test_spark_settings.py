"""What the Spark launcher makes of Spark's settings for S3. tests/engines has Spark itself."""

import importlib
import re
from types import SimpleNamespace

import pytest

import harness

MINIO = {"fs.s3a.endpoint": "127.0.0.1:9", "fs.s3a.access.key": "id", "fs.s3a.secret.key": "secret"}
KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret"}


@pytest.fixture
def variables(monkeypatch):
    monkeypatch.syspath_prepend(harness.ROOT / "tools" / "spark")

    def variables(settings, given):
        conf = SimpleNamespace(
            getValByRegex=lambda names: {k: v for k, v in settings.items() if re.search(names, k)}
        )
        jvm = SimpleNamespace(HdfsConfiguration=lambda same: same)
        for package in ("hdfs", "hadoop", "apache", "org"):
            jvm = SimpleNamespace(**{package: jvm})
        spark = SimpleNamespace(
            _jvm=jvm, _jsc=SimpleNamespace(hadoopConfiguration=lambda: conf), sparkUser=str
        )
        environment = importlib.import_module("pontis_spark.environment").Environment(dict(given), {})
        environment.add_hadoop(spark, ["--data_dir", "s3a://graphs/G", "--", "--model_dir=s3://models/M"])
        return {name: value for name, value in environment.variables.items() if name.startswith("AWS_")}

    return variables


@pytest.mark.parametrize(
    ("settings", "given", "added"),
    [
        ({}, {}, {}),
        (MINIO, {}, KEYS | {"AWS_ENDPOINT_URL_S3": "https://127.0.0.1:9"}),
        (
            MINIO | {"fs.s3a.connection.ssl.enabled": "false", "fs.s3a.endpoint.region": "here"},
            {"AWS_PROFILE": "mine"},
            {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:9", "AWS_REGION": "here"},
        ),
        (MINIO, {"AWS_ENDPOINT_URL": "http://127.0.0.1:8"}, KEYS),
        ({"fs.s3a.endpoint": "s3.eu-west-3.amazonaws.com"}, {}, {}),
        (
            MINIO | {f"fs.s3a.bucket.{name}.endpoint": "http://127.0.0.1:7" for name in ("graphs", "models")},
            {},
            KEYS | {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:7"},
        ),
    ],
)
def test_the_programs_use_sparks_store(variables, settings, given, added):
    assert variables(settings, given) == given | added


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fs.s3a.bucket.graphs.endpoint": "127.0.0.1:7"}, "differ for graphs and models"),
        ({"fs.s3a.aws.credentials.provider": "auth.AssumedRoleCredentialProvider"}, "assumes a role"),
    ],
)
def test_settings_that_the_programs_cannot_follow_are_refused(variables, settings, words):
    with pytest.raises(Exception, match=words):
        variables(MINIO | settings, {})
