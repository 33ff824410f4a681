"""/metrics, /healthz and /readyz of `postern serve`, its log, and the files in deploy/monitoring."""

import http.client
import json
import re
import signal
import socket
import subprocess
import urllib.parse

import pytest
import yaml

from harness import REPOSITORY, endpoint, needs, policy, rules, wait_until
from harness.logs import parse

ALERTS = REPOSITORY / "deploy/monitoring/alerts.yaml"
DASHBOARD = REPOSITORY / "deploy/monitoring/dashboard.json"
READS = policy(endpoint("api.test", protocol="rest", rules=rules("GET /**")), endpoint("gone.test"))
METRICS, PROMETHEUS = 9464, 9090


def get(path, port=METRICS, method="GET", host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except ConnectionRefusedError:
        return None, ""
    finally:
        connection.close()


def metrics():
    samples = (line.rsplit(" ", 1) for line in get("/metrics")[1].splitlines() if not line.startswith("#"))
    return {name.removeprefix("postern_"): float(value) for name, value in samples}


@pytest.fixture
def serve(postern, ca):
    """Starts a proxy, whose `run` runs a script in one of its sandboxes."""
    def start(**keys):
        address = str(postern.directory / "socket")
        config = postern.write("../serve.yaml", {"socket": address, "upstream_ca": str(ca.path), **keys})
        proxy = postern.spawn([postern.binary, "serve", "--config", config])
        proxy.stderr.read_until("ready on")
        postern.write("reads.yaml", READS)
        proxy.launch = lambda script: postern.spawn([
            postern.binary, "run", "--daemon", address, "--policy", "reads.yaml", "--secret", "KEY@api.test", "--",
            "sh", "-c", script], env={"KEY": "made-up-secret"})
        proxy.run = lambda script: proxy.launch(script).finish()
        return proxy
    return start


def test_counters_follow_the_decisions_and_name_nothing_of_the_workload(serve, net):
    net.https("api.test", "hello")
    serve(workers=2).run("""curl -H "Authorization: Bearer $KEY" 'https://api.test/[1-3]' https://gone.test/
                            curl -X PUT https://api.test/ https://gone.test/""")
    expected = {
        'decisions_total{decision="allow",layer="http"}': 4, 'decisions_total{decision="deny",layer="http"}': 2,
        'denials_total{code="no_matching_rule"}': 1, 'responses_total{status="2xx"}': 3, "errors_total": 1,
        "findings_total": 1, "credential_uses_total": 3, "received_bytes_total": 15, "duration_seconds_count": 4,
        "ready": 1, "log_failed": 0}
    assert {name: metrics()[name] for name in expected} == expected
    assert ".test" not in get("/metrics")[1]


def test_gauges_rise_and_fall_with_sandboxes_and_connections(serve, net):
    net.https("api.test")
    sandbox = serve().launch("python3 -c \"import socket, sys; s = socket.create_connection(('api.test', 443));"
                             " sys.stdin.read()\"")
    wait_until(lambda: (metrics()["sandboxes"], metrics()["connections"]) == (1, 1))
    sandbox.finish().ok()
    wait_until(lambda: (metrics()["sandboxes"], metrics()["connections"]) == (0, 0))


def test_probes_answer_on_loopback_only_and_past_idle_or_bad_clients(serve, net):
    serve()
    clients = [socket.create_connection(("127.0.0.1", METRICS)) for _ in range(50)]
    clients[-1].sendall(b"\0\n\n")
    assert clients[-1].recv(100).startswith(b"HTTP/1.1 405") and clients[0].recv(1) == b""
    assert get("/healthz") == get("/readyz?verbose") == (200, "ok\n")
    assert (get("/metrics", method="HEAD"), get("/")[0]) == ((200, ""), 404)
    assert get("/healthz", host="127.0.0.2")[0] is None
    for client in clients:
        client.close()


def test_a_failed_log_makes_the_proxy_unready_until_it_is_reopened(postern, serve, net):
    server = net.https("api.test")
    disk = postern.mkdir(postern.directory / "disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k,mode=777", "tmpfs", disk], check=True)
    try:
        proxy = serve(log=str(disk / "log"))
        (disk / "filler").write_bytes(bytes(64 << 10))
        proxy.run("curl https://other.test/")
        proxy.stderr.read_until("No space left on device")
        assert get("/readyz") == (503, "the decision log cannot be written: No space left on device\n")
        assert (get("/healthz")[0], metrics()["log_failed"], metrics()["ready"]) == (200, 1, 0)
        proxy.run("curl https://api.test/")
        assert server.saw_nothing
        (disk / "filler").unlink()
        proxy.signal(signal.SIGHUP)
        wait_until(lambda: get("/readyz")[0] == 200)
        proxy.run("curl -f https://api.test/").ok()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_after_logrotate_and_sighup_each_file_verifies(postern, serve):
    log = postern.mkdir("logs") / "log"
    proxy = serve(log=str(log), log_rotate_size="0")
    proxy.run("curl https://before.test/")
    moved = log.rename(log.with_name("log.1"))
    proxy.signal(signal.SIGHUP)
    wait_until(log.exists)
    proxy.run("curl https://after.test/")
    for path, host in (moved, "before.test"), (log, "after.test"):
        assert [one["host"] for one in parse(postern.cli("log", path).ok())] == [host]
        postern.cli("log", "verify", path).ok()


def query(expression):
    status, text = get("/api/v1/query?" + urllib.parse.urlencode({"query": expression}), PROMETHEUS)
    assert status in (None, 200, 503), text
    return [float(series["value"][1]) for series in json.loads(text)["data"]["result"]] if status == 200 else []


@needs("prometheus", "promtool")
def test_prometheus_scrapes_the_proxy_and_answers_every_query_of_the_dashboard(postern, serve, net):
    net.https("api.test")
    proxy = serve()
    postern.outside("promtool check metrics", input=get("/metrics")[1]).ok()
    postern.write("prometheus.yaml", {"scrape_configs": [{
        "job_name": "postern", "scrape_interval": "100ms", "static_configs": [{"targets": [f"127.0.0.1:{METRICS}"]}]}]})
    postern.spawn(["prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data",
                   f"--web.listen-address=127.0.0.1:{PROMETHEUS}"])
    for count in 1, 2:
        proxy.run("curl https://api.test/; curl -X PUT https://api.test/")
        wait_until(lambda: query('postern_denials_total{code="no_matching_rule"}') == [count])
    for panel in json.loads(DASHBOARD.read_text())["panels"]:
        for target in panel["targets"]:
            assert query(re.sub(r"\$job|\$instance", ".*", re.sub(r"\$__\w+", "1m", target["expr"]))), target
    exported = {name.partition("{")[0] for name in metrics()}
    assert set(re.findall(r"postern_(\w+)", ALERTS.read_text())) <= exported
    documented = (REPOSITORY / "docs/metrics.md").read_text()
    assert all(f"`postern_{re.sub('_(bucket|sum|count)$', '', name)}`" in documented for name in exported)


ALERT_CASES = {
    "PosternDown": ("up", "1x30", "0x30"),
    "PosternLogFailed": ("postern_log_failed", "0x30", "1x30"),
    "PosternRestarting": ("postern_start_time_seconds", "1x20 2x10", "1+60x30"),
    "PosternFinding": ("postern_findings_total", "3x30", "0x25 1x5"),
    "PosternManyDenials": ('postern_decisions_total{decision="deny"}', "0+100x30", "0+600x30"),
    "PosternUpstreamFailing": ("postern_errors_total", "0+10x30", "0+100x30"),
    "PosternLimitReached": ('postern_denials_total{code="too_many_names"}', "5x30", "0+1x30"),
}


@needs("promtool")
def test_each_alert_fires_on_its_trouble_and_not_before(postern):
    assert [rule["alert"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]] == list(ALERT_CASES)
    steady = dict.fromkeys(['postern_decisions_total{decision="allow"}', "postern_duration_seconds_count"], "0+600x30")

    def case(alert, series, values, count):
        return {"interval": "1m", "input_series": [
            {"series": name.replace("{", '{job="postern",') if "{" in name else name + '{job="postern"}',
             "values": text} for name, text in {**steady, series: values}.items()
        ], "promql_expr_test": [{
            "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)', "eval_time": "30m",
            "exp_samples": [{"labels": "{}", "value": count}]}]}

    postern.write("alerts.yaml", ALERTS.read_text())
    postern.write("cases.yaml", {"rule_files": ["alerts.yaml"], "tests": [
        case(alert, series, values, count)
        for alert, (series, *both) in ALERT_CASES.items() for count, values in enumerate(both)]})
    postern.outside("promtool check rules alerts.yaml && promtool test rules cases.yaml").ok()
