"""Requests that are signed with placeholders inside, and signed again outside."""

import hashlib
from urllib.parse import parse_qs, unquote

import pytest

from harness import endpoint, policy
from harness.keys import AwsVerifier

S3 = "bucket.s3.eu-west-1.amazonaws.com"
SERVICE = "lambda.us-east-2.amazonaws.com"
CLIENT = "import boto3, io; s3 = boto3.client('s3', region_name='eu-west-1')\n"


@pytest.fixture
def aws(keys):
    return AwsVerifier(keys)


@pytest.fixture
def run_signing(postern, aws):
    """Runs a script with the keys bound to one endpoint that has these settings."""
    def run(script, host=SERVICE, mode="sigv4", service="lambda", **settings):
        rules = policy(endpoint(host, protocol="rest", access="full", credential_signing=mode, signing_service=service,
                                **settings))
        return postern.run(script, policy=rules, secrets={f"{name}@{host}": value for name, value in aws.env.items()})
    return run


@pytest.mark.parametrize("with_token", [False, True])
def test_boto3_puts_gets_and_lists_objects_with_awkward_names(postern, net, keys, with_token):
    aws, objects = AwsVerifier(keys, with_token), {}

    def bucket(request):
        if request.method == "PUT":
            objects[unquote(request.path)] = request.body
            return ""
        return objects.get(unquote(request.path), "<ListBucketResult></ListBucketResult>")

    net.https(S3, aws.guarding(bucket))
    names = ["plain", "a b+c&d=é", "a//b/../c;v=1", "100%25"]
    postern.python(CLIENT + f"""
for name in {names}:
    s3.put_object(Bucket="bucket", Key=name, Body=name.encode(), Metadata={{"note": "a   b"}})
    assert s3.get_object(Bucket="bucket", Key=name)["Body"].read() == name.encode()
s3.list_objects_v2(Bucket="bucket", Prefix="a b+/", Delimiter="/")
s3.put_object(Bucket="bucket", Key="large", Body=io.BytesIO(bytes(40_000_000)))
s3.put_object(Bucket="bucket", Key="trailer", Body=b"x", ChecksumAlgorithm="CRC32")
""", options=["--provider", "aws"], env=aws.env).ok()
    assert list(objects) == [f"/{name}" for name in (*names, "large", "trailer")]
    assert len(objects["/large"]) == 40_000_000 and aws.scopes == [["eu-west-1", "s3"]] * 11


def test_boto3_calls_another_service_whose_path_is_encoded_twice(postern, net, aws):
    server = net.https(SERVICE, aws.guarding({}))
    postern.python("import boto3; boto3.client('lambda', region_name='us-east-2')"
                   ".invoke(FunctionName='a:b', Payload=bytes(3_000_000))", allow=SERVICE,
                   secrets={f"{name}@{SERVICE}": value for name, value in aws.env.items()}).ok()
    assert server.lines == ["POST /2015-03-31/functions/a%3Ab/invocations"]
    assert aws.scopes == [["us-east-2", "lambda"]]


HASH = hashlib.sha256(b"body").hexdigest()


@pytest.mark.parametrize("mode, header, payload", [
    ("sigv4", "X: 1", HASH), ("sigv4", "Transfer-Encoding: chunked", "UNSIGNED-PAYLOAD"),
    ("sigv4", "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD", "UNSIGNED-PAYLOAD"),
    ("sigv4:body", "X-Amz-Content-Sha256: UNSIGNED-PAYLOAD", HASH), ("sigv4:body", "Transfer-Encoding: chunked", HASH),
    ("sigv4:body", "Expect: 100-continue", HASH),
    ("sigv4:no_body", f"X-Amz-Content-Sha256: {HASH}", "UNSIGNED-PAYLOAD"),
])
def test_endpoint_signs_in_its_mode_for_a_client_that_does_not_sign(run_signing, net, aws, mode, header, payload):
    server = net.https(SERVICE, aws.guarding("ok"))
    assert run_signing(f"curl -sS --http1.1 -H '{header}' -d body 'https://{SERVICE}/a?b=2&a'", mode=mode).ok() == "ok"
    assert server.requests[0].headers["X-Amz-Content-Sha256"] == payload


@pytest.mark.parametrize("size, states_hash", [(20_000_000, False), (150_000_000, True)])
def test_large_body_is_signed(run_signing, net, aws, size, states_hash):
    server = net.https(SERVICE, aws.guarding("ok"))
    digest = hashlib.sha256(bytes(size)).hexdigest()
    header = f"-H 'X-Amz-Content-Sha256: {digest}'" * states_hash
    assert run_signing(f"truncate -s {size} /tmp/body; curl -sS {header} -T /tmp/body https://{SERVICE}/a",
                       mode="sigv4:body").ok() == "ok"
    assert server.requests[0].headers["X-Amz-Content-Sha256"] == digest


def test_signed_chunks_are_signed_anew(postern, run_signing, net, aws):
    server = net.https(S3, aws.guarding("ok"))
    body = "".join(f"{size:x};chunk-signature={'0' * 64}\r\n{'a' * size}\r\n" for size in (65536, 200000, 1, 0))
    postern.write("body", body)
    assert run_signing(f"curl -sS -H 'X-Amz-Content-Sha256: STREAMING-AWS4-HMAC-SHA256-PAYLOAD' -T body https://{S3}/a",
                       S3, service="s3").ok() == "ok"
    assert len(server.requests[0].body) == len(body)


def test_region_comes_from_the_endpoint_or_its_lack_is_named(run_signing, net, aws):
    server = net.https("store.test", aws.guarding("ok"))
    assert "set signing_region" in run_signing("curl -sS https://store.test/", "store.test").ok()
    assert server.saw_nothing
    assert run_signing("curl -sS https://store.test/", "store.test", signing_region="moon-1").ok() == "ok"
    assert aws.scopes == [["moon-1", "lambda"]]


def test_signing_without_keys_sends_nothing(postern, net):
    server = net.https(SERVICE)
    rules = policy(endpoint(SERVICE, protocol="rest", access="full", credential_signing="sigv4", signing_service="x"))
    result = postern.run(f"curl -sS https://{SERVICE}/", policy=rules)
    assert "AWS_ACCESS_KEY_ID" in result.stdout + result.stderr and server.saw_nothing


def test_keys_sign_nothing_for_another_host_and_a_strangers_keys_are_refused(postern, net, aws):
    bucket, other = net.https(S3), net.https(SERVICE)
    result = postern.run(f"""
        curl -sS --aws-sigv4 aws:amz:us-east-2:lambda -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY https://{SERVICE}/
        curl -sS --aws-sigv4 aws:amz:eu-west-1:s3 -u AKIASTRANGER:theirs https://{S3}/
    """, allow=SERVICE, options=["--provider", "aws"], env=aws.env)
    assert result.log.one(host=SERVICE)["code"] == "credential_endpoint_mismatch"
    assert result.log.one(host=S3)["code"] == "foreign_credential"
    assert bucket.saw_nothing and other.saw_nothing


@pytest.mark.parametrize("place", ["-G -d key=", "-u x:", "-H X-Api-Key:"])
def test_secret_access_key_itself_is_never_sent(postern, net, aws, place):
    bucket = net.https(S3)
    result = postern.run(f"curl -sS {place}$AWS_SECRET_ACCESS_KEY https://{S3}/", options=["--provider", "aws"],
                         env=aws.env)
    assert result.log.one(decision="deny")["code"] == "credential_misplaced" and bucket.saw_nothing


def test_role_is_assumed_outside_the_sandbox(postern, net, keys, ca, aws):
    user = AwsVerifier(keys, with_token=False)
    sts = net.https("sts.us-east-1.amazonaws.com", user.guarding(
        f"<Credentials><AccessKeyId>{aws.key_id}</AccessKeyId><SecretAccessKey>{aws.secret}</SecretAccessKey>"
        f"<SessionToken>{aws.token}</SessionToken></Credentials>"))
    net.https(S3, aws.guarding(""))
    keys.store("aws", value={"role_arn": "arn:aws:iam::1:role/agent", "aws_access_key_id": user.key_id,
                             "aws_secret_access_key": user.secret})
    postern.python(CLIENT + "s3.head_object(Bucket='bucket', Key='a')", options=["--provider", "aws"],
                   env={"SSL_CERT_FILE": str(ca.path)}).ok()
    assert parse_qs(sts.requests[0].body.decode())["RoleArn"] == ["arn:aws:iam::1:role/agent"]
    assert aws.scopes == [["eu-west-1", "s3"]]
