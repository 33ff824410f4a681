"""What replicas need beyond the channel: mounted volumes, one place for review, and the check of a fence."""

import json
import signal
import socket

import pytest
import yaml

from harness import CURL, endpoint, policy, rules, wait_until
from harness.monitor import await_metric, fetch
from harness.remote import NETWORK
from harness.review import Reviewer, status
from harness.serve import Serve
from harness.volume import project

pytest_plugins = ["harness.remote"]

URL = "https://api.test/repos/a"
DELETE = status(URL, "-X DELETE")
INSTANCE = "127.0.0.1:8445"


def api(*allowed, more=()):
    return policy(endpoint("api.test", protocol="rest", rules=[*rules(*allowed), *more]), binaries=[CURL])


READS = api("GET /repos/**")


@pytest.fixture
def origin(net):
    return net.https("api.test")


def test_a_swapped_volume_is_reloaded_and_a_bad_one_is_not(postern, serve, origin):
    def publish(ceiling):
        project(postern.work / "volume", {"ceiling.yaml": ceiling.encode()})
    publish(yaml.safe_dump(READS))
    proxy = serve(ceiling="volume/ceiling.yaml")
    shell = proxy.shell(postern, "box", allow="api.test")
    assert shell.sh(f"{status(URL)}; {DELETE}") == "200403"
    publish("version: 1\nnetwork_policies: [")
    proxy.process.stderr.read_until("the old configuration stays")
    assert shell.sh(f"{status(URL)}; {DELETE}") == "200403"
    publish(yaml.safe_dump(api("DELETE /**")))
    proxy.process.stderr.read_until("reloaded the configuration")
    assert shell.sh(f"{status(URL)}; {DELETE}") == "403200"
    assert origin.lines == ["GET /repos/a"] * 2 + ["DELETE /repos/a"]
    assert proxy.kill().stderr.count("the old configuration stays") == 1


def test_a_log_on_standard_output_can_be_verified(postern, serve, origin):
    proxy = serve(log="-")
    proxy.run(postern, f"curl {URL}", allow="api.test").ok()
    proxy.process.signal(15)
    written = proxy.process.finish().ok()
    assert json.loads(written)["path"] == "/repos/a"
    postern.cli("log", "verify", postern.write("copy.jsonl", written)).ok()
    assert not list(postern.directory.rglob("-"))


def test_a_broken_standard_output_makes_the_proxy_unready(postern, ca, origin):
    proxy = Serve(postern, ca, log="-", metrics="9470")
    process = postern.spawn(f"exec {postern.binary} serve --config {proxy.config_path} >/dev/full")
    process.stderr.read_until("ready on")
    assert fetch("127.0.0.1:9470", "/readyz")[0] == 200
    proxy.run(postern, f"curl {URL}", allow="api.test")
    assert [fetch("127.0.0.1:9470", path)[0] for path in ("/readyz", "/healthz")] == [503, 200]


class Site:
    """Two replicas and the review instance. They share a key and nothing else, and `review` asks only the last."""

    def __init__(self, cluster, ca):
        self.cluster, self._owner = cluster, cluster.owner
        self._key = str(self._owner.write("shared.key", "made-up " * 4, 0o440))
        self.instance = Serve(self._owner, ca, key_file=self._key, review={"listen": INSTANCE})
        self.review = Reviewer(self._owner)

    def start(self, rules=READS):
        self.instance.start()
        workloads = self.cluster.workload("agent", rules) | self.cluster.workload("other", rules)
        self.replicas = [self.cluster.prepare(workloads, key_file=self._key, review={"instance": INSTANCE},
                                              metrics=f"127.0.0.1:947{number}") for number in (1, 2)]
        for replica in self.replicas:
            self.start_replica(replica)
        return self

    def start_replica(self, replica):
        replica.start(env={"POSTERN_HOME": str(replica.socket.with_suffix(".state"))})

    def await_approvals(self, count):
        for number in (1, 2):
            await_metric(f"127.0.0.1:947{number}", f"postern_approvals {count}")


@pytest.fixture
def site(cluster, ca):
    return Site(cluster, ca)


def lose(replica, shell):
    replica.kill()
    shell.stderr.read_until("the proxy is back")


def test_an_approval_follows_its_sandbox_over_a_move_and_restarts(site, cluster, origin):
    first, second = site.start().replicas
    shell, neighbour = cluster.shell("--name", "box"), cluster.shell("--name", "neighbour")
    assert shell.sh(DELETE) == "403"
    item = site.review.only()
    assert (item["workload"], [sandbox["name"] for sandbox in item["sandboxes"]]) == ("agent", ["agent/box"])
    assert site.review("approve", item["id"])["scope"] == "sandbox"
    assert (shell.sh(DELETE), neighbour.sh(DELETE)) == ("200", "403")
    neighbour.finish()
    site.await_approvals(1)
    lose(first, shell)
    assert shell.sh(DELETE) == "200"

    site.instance.kill()
    second.process.stderr.read_until("out of reach")
    assert shell.sh(DELETE) == "200"
    second.kill()
    site.instance.start()
    site.start_replica(first)
    shell.stderr.read_until("the proxy is back")
    assert shell.sh(DELETE) == "200"
    site.review("undo", item["id"])
    assert shell.sh(DELETE) == "403"
    assert len(origin.requests) == 4


@pytest.mark.parametrize("action, answer", [("approve", "200"), ("reject", "403")])
def test_what_was_denied_on_a_lost_replica_can_still_be_decided(site, cluster, origin, action, answer):
    first, _ = site.start().replicas
    shell = cluster.shell()
    assert shell.sh(DELETE) == "403"
    wait_until(lambda: Reviewer(cluster.owner, "--daemon", site.instance.socket).lines("list"))
    lose(first, shell)
    assert "workload" not in site.review(action, site.review.only()["id"])
    assert not site.review.lines("list")
    assert shell.sh(DELETE) == answer


def test_an_approval_for_the_policy_holds_for_later_sandboxes_of_that_workload_alone(site, cluster, origin):
    site.start()
    assert cluster.run(DELETE).stdout == "403"
    [item] = wait_until(lambda: site.review.lines("list"))
    assert site.review.choice(item, "policy")["diff"].startswith("--- workload agent\n")
    assert site.review("approve", item["id"])["workload"] == "agent"
    site.await_approvals(1)
    later = cluster.shell()
    assert later.sh(DELETE) == "200"
    cluster.give_machine(cluster.workload_ca.issue("other"))
    assert cluster.run(DELETE).stdout == "403"
    site.review("undo", item["id"])
    assert later.sh(DELETE) == "403"
    site.await_approvals(0)
    assert len(origin.requests) == 1


def test_a_launcher_that_does_not_answer_cannot_hold_up_a_decision_for_its_workload(site, cluster, origin):
    first, _ = site.start().replicas
    silent, shell = cluster.shell(), cluster.shell()
    assert shell.sh(DELETE) == "403"
    silent.signal(signal.SIGSTOP)
    try:
        approval = site.review("approve", site.review.only()["id"], "--scope", "policy")
        assert shell.sh(DELETE) == "200"
        site.review("undo", approval["id"])
    finally:
        silent.signal(signal.SIGCONT)
    site.await_approvals(0)
    lose(first, shell)
    assert shell.sh(DELETE) == "403" and len(origin.requests) == 1


def test_an_undo_reaches_a_replica_that_was_out_of_touch(site, cluster, origin):
    site.start()
    shell = cluster.shell()
    shell.sh(DELETE)
    approval = site.review("approve", site.review.only()["id"])
    site.instance.kill()
    site.review("undo", approval["id"])
    assert shell.sh(DELETE) == "200"
    site.instance.start()
    site.await_approvals(0)
    wait_until(lambda: shell.sh(DELETE) == "403")


def test_a_request_held_on_a_replica_is_released_at_the_instance(site, cluster, origin):
    site.start(api("GET /repos/**", more=[{"ask": {"method": "DELETE", "path": "/**"}}]))
    waiting = cluster.start(DELETE, "--name", "box")
    [hold] = site.review.holds()
    assert origin.saw_nothing and "agent/box" in cluster.owner.cli("ps").ok()
    site.review("approve", hold["id"])
    assert waiting.finish().stdout == "200"
    site.await_approvals(0)


def test_a_proxy_without_an_instance_keeps_approvals_over_its_own_restart(cluster, review, origin):
    proxy = cluster.serve(READS)
    shell = cluster.shell()
    shell.sh(DELETE)
    review("approve", review.only()["id"])
    proxy.kill()
    proxy.start()
    shell.stderr.read_until("the proxy is back")
    assert shell.sh(DELETE) == "200"


def test_an_approval_that_a_new_boundary_excludes_is_left_out(cluster, review, origin):
    proxy = cluster.serve(READS, metrics="9470")
    shell = cluster.shell()
    shell.sh(DELETE)
    review("approve", review.only()["id"], "--scope", "policy")
    await_metric("127.0.0.1:9470", "postern_approvals 1")
    said = proxy.reload(boundary=cluster.owner.write("boundary.yaml", READS).name)
    assert "does not hold for a sandbox of agent" in said
    assert shell.sh(f"{status(URL)}; {DELETE}") == cluster.run(f"{status(URL)}; {DELETE}").stdout == "200403"


def test_a_replica_with_another_key_or_a_stranger_cannot_join(site, cluster, origin):
    site.instance.start()
    with socket.create_connection(("127.0.0.1", 8445)) as stranger:
        stranger.sendall(b'\0\0\0\2{}')
        site.instance.process.stderr.read_until("is refused")
    replica = cluster.prepare(cluster.workload("agent", READS), review={"instance": INSTANCE})
    site.start_replica(replica)
    assert "the same `key_file`" in replica.process.stderr.text
    assert cluster.shell().sh(f"{status(URL)}; {DELETE}") == "200403"
    assert not site.review.lines("list")


@pytest.mark.parametrize("config, cause", [
    ({"review": {}}, "either `listen` or `instance`"),
    ({"review": {"listen": "1", "instance": "a:1"}}, "either `listen` or `instance`"),
    ({"review": {"instance": "review"}}, "`instance` must be HOST:PORT"),
    ({"review": {"listen": "review:1"}}, "`listen` must be PORT or IP:PORT"),
    ({"canary": "yes"}, "`canary` must be PORT or IP:PORT")])
def test_a_bad_address_is_named(postern, config, cause):
    result = postern.cli("serve", "--check", "--config", postern.write("bad.yaml", config))
    assert result.status == 1 and "bad.yaml:" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("config, cause", [({}, "needs a proxy that has a `canary`"),
                                           ({"canary": f"{NETWORK}.1:8444"}, "there is no fence")])
def test_without_a_proven_fence_nothing_starts(cluster, config, cause):
    cluster.serve(READS, **config)
    result = cluster.run("echo started", "--fence", "0s")
    assert (result.status, result.stdout) == (125, "") and cause in result.stderr


def test_the_fence_check_waits_for_the_channel_and_takes_a_rejection_for_a_fence(cluster):
    """Some network plugins block all at first. The canary is elsewhere here, so its port answers with a reset."""
    replica = cluster.prepare(cluster.workload("agent", READS), canary="8444")
    waiting = cluster.start("echo started", "--fence", "1m")
    waiting.stderr.read_until("waiting up to 60 s")
    replica.start()
    assert waiting.finish().ok() == "started\n"
    assert "lost" not in replica.kill().stderr
