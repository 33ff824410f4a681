"""Each client trusts the sandbox's CA with no flag, and still trusts the usual roots."""

import pytest

from harness import needs

URL = "https://api.test/"


@pytest.fixture
def fetch(postern, net):
    """Runs a client, which must print the reply that the server gave to its one request."""
    def run(command, **options):
        server = net.https("api.test", lambda request: "the reply" if request.path == "/" else "")
        assert "the reply" in postern.run(command, **{"allow": "api.test", **options}).ok()
        assert "GET /" in server.lines

    return run


@pytest.mark.parametrize("command", [
    f"curl -sS --http1.1 {URL}",
    f"curl -sS --http2 {URL}",
    f"curl -sS --tls-max 1.2 {URL}",
    f"env -i /usr/bin/curl -sS {URL}",
    f"wget -nv -O - {URL}",
    f"node -e 'fetch(\"{URL}\").then(reply => reply.text()).then(console.log)'",
    f"node -e 'require(\"https\").get(\"{URL}\", reply => reply.pipe(process.stdout))'",
    f"python3 -c 'import urllib.request as u; print(u.urlopen(\"{URL}\").read())'",
    f"python3 -c 'from pip._vendor import requests; print(requests.get(\"{URL}\").text)'",
])
def test_a_client_needs_no_flag(fetch, command):
    fetch(command)


def test_the_certificates_pass_the_strict_checks_of_python_3_13(fetch):
    fetch(["python3", "-c", f"""
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
print(urllib.request.urlopen("{URL}", context=context).read())"""])


def test_a_name_too_long_for_a_common_name_gets_a_certificate(postern, net):
    host = f"{'a' * 60}.{'b' * 60}.test"
    net.https(host)
    assert postern.run(f"curl -sS https://{host}/", allow=host).ok() == "ok"


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT",
                                      "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"])
def test_a_variable_that_replaces_the_roots_names_the_usual_ones_too(postern, variable):
    with open("/etc/ssl/certs/ca-certificates.crt") as usual:
        assert usual.read() in postern.run(f"cat ${variable}").ok()


def test_one_sandbox_does_not_trust_anothers_ca(postern, net):
    server = net.https("api.test")
    postern.run("cp $SSL_CERT_FILE other.pem").ok()
    assert postern.run(f"curl -s --capath /nonexistent --cacert other.pem {URL}", allow="api.test").status == 60
    assert server.saw_nothing


@pytest.mark.slow
@needs("go")
def test_go_needs_no_flag(postern, fetch):
    postern.write("get.go", f"""package main
import ("io"; "net/http"; "os")
func main() {{
    reply, err := http.Get("{URL}")
    if err != nil {{ panic(err) }}
    io.Copy(os.Stdout, reply.Body)
}}""")
    fetch("CGO_ENABLED=0 go run get.go", timeout=300)


@pytest.mark.slow
@needs("javac")
def test_java_needs_no_flag(postern, fetch):
    postern.write("Get.java", f"""import java.net.http.*;
public class Get {{
    public static void main(String[] arguments) throws Exception {{
        var request = HttpRequest.newBuilder(java.net.URI.create("{URL}")).build();
        System.out.println(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }}
}}""")
    fetch("java Get.java")


@pytest.mark.slow
@needs("chromium")
def test_chromium_needs_no_certificate_flag(fetch):
    # Its own sandbox needs user namespaces, which Postern's does not grant.
    fetch(f"chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom {URL}")
