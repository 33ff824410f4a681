"""`postern log --ocsf`."""

import ipaddress
import json

import pytest

from harness import SHARED, endpoint, needs_shared, policy, rules
from harness.logs import denial, lines, parse, record

NO_REQUEST = {"method": None, "path": None, "status": None}
SAMPLES = {
    "get": record(path="/a", address="192.0.2.1", policy="github", bytes_sent=3, bytes_received=9, labels={"a": "b"}),
    "denied": denial(method="DELETE"),
    "audited": denial(decision="audit", layer="mcp", method="POST", tool="rm"),
    "held": record(decision="hold", status=None),
    "other method": record(layer="websocket", method="WEBSOCKET_TEXT"),
    "outage": record(layer="connect", error="refused", **NO_REQUEST),
    "tunnel's end": record(layer="connect", phase="end", host="2001:db8::1", **NO_REQUEST),
    "bare": denial(layer="dns", **NO_REQUEST, **dict.fromkeys(["host", "port", "binary", "sha256", "pid"])),
    "finding": denial(finding=True, code="credential_endpoint_mismatch"),
}


@pytest.fixture
def convert(postern):
    return lambda records: parse(postern.cli("log", "--ocsf", "-", input=lines(records)).ok())


def check(schema, definition, value, profiles):
    attributes = {name: attribute for name, attribute in definition["attributes"].items()
                  if attribute.get("profile") in (None, *profiles)}
    assert set(value) <= set(attributes)
    assert {name for name, attribute in attributes.items() if attribute.get("required")} <= set(value)
    assert set(definition["constraints"].get("at_least_one", value)) & set(value) or not value
    for name, member in value.items():
        attribute, kind = attributes[name], attributes[name]["type"]
        assert isinstance(member, list) == attribute.get("array", False), name
        for item in member if isinstance(member, list) else [member]:
            if kind in schema["objects"]:
                check(schema, schema["objects"][kind], item, profiles)
            else:
                whole = kind in ("integer_t", "long_t", "port_t", "timestamp_t")
                assert type(item) is (int if whole else {"boolean_t": bool, "object": dict}.get(kind, str)), name
            if kind == "ip_t":
                ipaddress.ip_address(item)
            if "enum" in attribute:
                caption = attribute["enum"][str(item)]
                assert item == 99 or value.get(attribute.get("sibling"), caption) == caption


@needs_shared
def test_events_follow_the_schema(postern, net, convert):
    net.https("api.test")
    live = postern.run("curl https://api.test/a?b=c; curl -X PUT https://api.test/; curl https://other.test/",
                       policy=policy(endpoint("api.test", protocol="rest", rules=rules("GET /**")))).log
    schema = json.loads((SHARED / "vectors/ocsf/ocsf-1.8.0-subset.json").read_text())
    classes = {definition["class_uid"]: definition for definition in schema["classes"].values()}
    events = convert([*SAMPLES.values(), *live])
    assert len(live) == 3 and len({event["metadata"]["uid"] for event in events}) == len(SAMPLES) + 4
    for event in events:
        definition = classes[event["class_uid"]]
        check(schema, definition, event, event["metadata"]["profiles"])
        assert (event["class_name"], event["metadata"]["version"]) == (definition["caption"], schema["version"])
        assert event["category_uid"] == event["class_uid"] // 1000
        assert event["type_uid"] == event["class_uid"] * 100 + event["activity_id"]


def test_each_kind_of_record_gets_its_class_and_disposition(convert):
    assert [(event["type_uid"], event["action_id"], event["disposition_id"], event["severity_id"], event["status_id"])
            for event in convert(SAMPLES.values())] == [
        (400203, 1, 1, 1, 1), (400202, 2, 2, 3, 2), (400206, 3, 17, 2, 1), (400203, 99, 14, 2, 1), (400299, 1, 1, 1, 1),
        (400104, 1, 1, 1, 2), (400102, 1, 1, 1, 1), (400105, 2, 2, 3, 2), (400203, 2, 2, 3, 2), (200401, 2, 2, 4, 1)]


def test_no_fact_of_a_record_is_lost(convert):
    [event] = convert([SAMPLES["get"]])
    assert (event["time"], event["metadata"]["uid"]) == (1798895045123, SAMPLES["get"]["id"])
    assert event["http_request"] == {"http_method": "GET", "url": {"hostname": "api.test", "port": 443, "path": "/a"}}
    assert event["dst_endpoint"] == {"domain": "api.test", "ip": "192.0.2.1", "port": 443}
    assert event["actor"]["process"]["file"]["hashes"] == [{"algorithm_id": 3, "value": "9f" * 32}]
    assert (event["device"]["name"], event["firewall_rule"]["name"]) == ("build-7", "github")
    assert event["traffic"] == {"bytes_out": 3, "bytes_in": 9}
    assert event["unmapped"] == {"layer": "http", "labels": {"a": "b"}}
