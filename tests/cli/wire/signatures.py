"""Checks captured requests with the makers' own libraries, and names each signature that holds."""

import base64
import json
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from google.auth import jwt


def check_aws(path, headers, body):
    fields = dict(part.split("=", 1) for part in headers["authorization"].split(" ", 1)[1].split(", "))
    key_id, _, region, service, _ = fields["Credential"].split("/")
    signed = {name: headers[name] for name in fields["SignedHeaders"].split(";")}
    assert all(name in signed for name in headers if name.startswith("x-amz-")), headers
    url = urlsplit(path)
    request = AWSRequest("POST", f"http://{headers['host']}{url.path}", signed, body.encode(), parse_qsl(url.query))
    request.params = dict(request.params)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(key_id, "made-up-secret"), service, region)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert fields["Signature"] == expected, signer.canonical_request(request)
    return service


def check_assertion(path, headers, body):
    certificate = x509.load_pem_x509_certificate(Path(sys.argv[2]).read_bytes())
    public = certificate.public_bytes(serialization.Encoding.PEM)
    form = dict(parse_qsl(body))
    if "assertion" in form:
        claims = jwt.decode(form["assertion"], public, audience="https://oauth2.googleapis.com/token")
        assert claims["iss"] == "me@example.invalid" and claims["scope"].endswith("/cloud-platform")
        return "google"
    claims = jwt.decode(form["client_assertion"], public, audience=f"http://{headers['host']}{path}")
    thumbprint = base64.urlsafe_b64encode(certificate.fingerprint(hashes.SHA1())).decode().rstrip("=")
    assert claims["sub"] == "client" and jwt.decode_header(form["client_assertion"])["x5t"] == thumbprint
    return "azure"


for captured in json.loads(Path(sys.argv[1]).read_text()):
    headers = dict(captured["headers"])
    check = check_aws if "authorization" in headers else check_assertion
    print(check(captured["path"], headers, captured["body"]), end=" ")
