"""GraphQL over HTTP and over both WebSocket subprotocols, against graphql-js."""

import json

import pytest

from harness import SERVERS, endpoint, policy, rules

OPERATIONS = [{"allow": {"operation_type": kind, "fields": [field]}}
              for kind, field in [("query", "viewer"), ("mutation", "star"), ("subscription", "ticks")]]
OVER_HTTP = policy(endpoint(
    "graphql.test", protocol="graphql", rules=OPERATIONS, persisted_queries="allow_registered",
    graphql_persisted_queries={"aa11": {"operation_type": "query", "fields": ["viewer"]}}))
OVER_WEBSOCKET = policy(endpoint("graphql.test", protocol="websocket", rules=rules("GET /graphql") + OPERATIONS))

# Each defines run(query), which gives the list of results, or the close's code and reason.
CLIENTS = {
    "graphql-transport-ws": """
        const client = require('graphql-ws').createClient(
          { url: 'wss://graphql.test/graphql', webSocketImpl: require('ws'), retryAttempts: 0 });
        const run = (query) => new Promise((resolve) => {
          const results = [];
          client.subscribe({ query }, {
            next: ({ data }) => results.push(data),
            error: ({ code, reason }) => resolve({ code, reason }),
            complete: () => resolve(results),
          });
        });
    """,
    "graphql-ws": """
        const { SubscriptionClient } = require('subscriptions-transport-ws');
        const run = (query) => new Promise((resolve) => {
          const results = [];
          const client = new SubscriptionClient('wss://graphql.test/graphql', {}, require('ws'));
          client.client.on('close', (code, reason) => resolve({ code, reason: String(reason) }));
          client.request({ query }).subscribe(
            { next: ({ data }) => results.push(data), complete: () => resolve(results) });
        });
    """,
}
both_subprotocols = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


@pytest.fixture
def server(net, node_modules):
    return net.node("graphql.test", SERVERS / "graphql.cjs")


def posted(body):
    return ["--json", json.dumps(body)]


def in_url(name, value):
    return ["--url-query", f"{name}={value}"]


def persisted(key):
    return posted({"extensions": {"persistedQuery": {"version": 1, "sha256Hash": key}}})


def ask(postern, arguments):
    result = postern.run(["curl", "-sS", *arguments, "https://graphql.test/graphql"], policy=OVER_HTTP)
    return json.loads(result.ok()), result.log


@pytest.mark.parametrize("arguments, reply", [
    (posted({"query": "{ me: viewer }"}), {"data": {"me": "done"}}),
    (posted({"query": "mutation A { drop } mutation B { ...F } fragment F on Mutation { star }", "operationName": "B"}),
     {"data": {"star": "done"}}),
    (posted([{"query": "{ viewer }"}, {"query": "mutation { star }"}]),
     [{"data": {"viewer": "done"}}, {"data": {"star": "done"}}]),
    (in_url("query", "{ viewer }"), {"data": {"viewer": "done"}}),
    (persisted("aa11"), {"data": {"viewer": "done"}}),
    (in_url("documentId", "aa11"), {"data": {"viewer": "done"}}),
], ids=["alias", "named with a fragment", "batch", "GET", "persisted", "persisted over GET"])
def test_an_allowed_operation_runs(postern, server, arguments, reply):
    answer, log = ask(postern, arguments)
    assert answer == reply
    assert log.one(layer="graphql")["decision"] == "allow"


@pytest.mark.parametrize("arguments, named", [
    (posted({"query": "mutation { star: drop }"}), "drop"),
    (posted({"query": "{ viewer ...F } fragment F on Query { ... { secrets @skip(if: true) } }"}), "secrets"),
    (posted([{"query": "{ viewer }"}, {"query": "mutation { drop }"}]), "drop"),
    (persisted("bb22"), "persisted"),
    (in_url("query", "mutation { star }"), "GET"),
    (in_url("query", "mutation { drop }") + posted({"query": "{ viewer }"}), "URL"),
    (["--json", '{"query": "{ viewer }", "query": "mutation { drop }"}'], "repeated"),
    (posted({"query": "{ viewer }", "documentId": "bb22"}), "documentId"),
    (["--data", '{"query": "{ viewer }", "x": "&query=mutation{drop}&"}'], "Content-Type"),
    (posted({"query": "{ viewer " * 200}), "nested"),
], ids=["alias", "fragment", "batch", "unregistered", "mutation over GET", "query in a POST's URL", "two queries",
        "id beside a query", "form", "too deep"])
def test_a_denied_operation_gets_graphql_errors(postern, net, arguments, named):
    server = net.https("graphql.test")
    answer, log = ask(postern, arguments)
    assert named in answer["errors"][0]["message"]
    assert answer["errors"][0]["extensions"]["id"] == log.one(decision="deny", layer="graphql")["id"]
    assert server.saw_nothing


@both_subprotocols
def test_allowed_operations_run_over_a_websocket(javascript, server, client):
    result = javascript(client + "return [await run('subscription { ticks }'), await run('mutation { star }')]",
                        policy=OVER_WEBSOCKET)
    assert result.value == [[{"ticks": 1}, {"ticks": 2}, {"ticks": 3}], [{"star": "done"}]]
    assert result.log.one(operation_type="subscription")["decision"] == "allow"


@both_subprotocols
@pytest.mark.parametrize("query, field", [("subscription { ticks: leaks }", "leaks"), ("mutation { drop }", "drop")])
def test_a_denied_operation_closes_the_websocket(javascript, server, client, query, field):
    result = javascript(client + f"return [await run('{query}'), await run('{{ viewer }}')]", policy=OVER_WEBSOCKET)
    closed, later = result.value
    denial = result.log.one(decision="deny")
    assert closed["code"] == 1008 and denial["id"] in closed["reason"] and field in denial["reason"]
    assert later == [{"viewer": "done"}]
    assert server.events(1) == ["viewer"]


def test_a_binary_message_is_rejected_in_graphql_mode(javascript, server):
    result = javascript("""
        const socket = new (require('ws'))('wss://graphql.test/graphql', 'graphql-transport-ws');
        await once(socket, 'open');
        socket.send(Buffer.from('{"type":"connection_init"}'));
        return Promise.race([once(socket, 'close').then(([code]) => code), once(socket, 'message').then(String)]);
    """, policy=OVER_WEBSOCKET)
    assert result.value == 1008
