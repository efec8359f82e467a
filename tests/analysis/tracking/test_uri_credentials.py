from urllib.parse import unquote, urlsplit

import pytest
from sqlalchemy import make_url

from analysis.tracking import uri_credentials
from analysis.tracking.locations import TrackingLocation, redact_credentials
from analysis.tracking.uri_credentials import encode_credentials, has_credentials, strip_credentials

URIS = {
    "https://me:MARKER@host:5000/mlflow": "https://host:5000/mlflow",
    "https://MARKER@host": "https://host",
    "https://MARKER/MARKER@host": "https://host",
    "https://MARKER:x-oauth-basic@host": "https://host",
    "https://:MARKER@[::1]:5000": "https://[::1]:5000",
    "https://me:MARKER/MARKER@host": "https://host",
    "https://me:123/MARKER@host": "https://host",
    "https://me:MARKER@MARKER@host": "https://host",
    "https://me:MARKER#MARKER?MARKER=MARKER@host": "https://host",
    "https://me:MARKER MARKER@host": "https://host",
    "https://me:MARKER%2F%40MARKER@host": "https://host",
    "https://me@example.com:MARKER@host": "https://host",
    "https://host?access_token=MARKER": "https://host",
    "postgresql://host/db?password=MARKER": "postgresql://host/db",
    "postgresql://host/db?password=MARKER@MARKER&MARKER&a=1": "postgresql://host/db?a=1",
    "postgresql://host/db?user=me@a.org&Password=MARKER": "postgresql://host/db?user=me@a.org",
    "postgresql://me:MARKER@host/db?sslpassword=MARKER@x": "postgresql://host/db",
    "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3DMARKER": "mssql+pyodbc:///",
    "s3://KEY:MARKER/MARKER+@bucket/x?region=eu": "s3://bucket/x?region=eu",
    "s3://bucket/x?access_key=MARKER&region=eu&secret_key=MARKER": "s3://bucket/x?region=eu",
    "abfs://account/x?sv=1&sig=MARKER": "abfs://account/x?sv=1",
}


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(uri_credentials, "_registered_uris", set())


@pytest.mark.parametrize(("uri", "expected"), URIS.items())
def test_credentials_are_stripped_and_masked(tmp_path, uri, expected):
    assert strip_credentials(uri) == expected
    location = TrackingLocation(tmp_path, uri)
    message = redact_credentials(f"Request to {uri}/api failed: cannot parse {location.uri!r}")
    assert "MARKER" not in f"{location} {message}"
    assert "failed: cannot parse" in message


@pytest.mark.parametrize(
    "uri",
    [
        "sqlite:////home/me@example.com/mlflow.db",
        "/mnt/me:you@lab/checkpoints",
        "databricks://profile:prefix",
        "postgresql://host:5432/db?user=me@example.com&sslmode=require",
    ],
)
def test_uri_without_credentials_is_unchanged(uri):
    assert not has_credentials(uri)
    assert strip_credentials(uri) == encode_credentials(uri) == redact_credentials(uri) == uri


@pytest.mark.parametrize("password", ["a/b", "a@b", "a#b?c", "a:b", "100%", "a+b c", "é"])
def test_parsers_read_an_unencoded_password_correctly(password):
    uri = encode_credentials(f"postgresql://me@example.com:{password}@host/db")
    url, parts = make_url(uri), urlsplit(uri)
    assert (url.username, url.password, url.host) == ("me@example.com", password, "host")
    assert (unquote(parts.password), parts.hostname) == (password, "host")
    assert encode_credentials(uri) == uri


def test_known_secrets_are_masked_outside_uris(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "TOKEN-MARKER")
    TrackingLocation(tmp_path, "https://me:URI%2FMARKER@host")
    assert redact_credentials("Rejected URI/MARKER and TOKEN-MARKER.") == "Rejected *** and ***."
