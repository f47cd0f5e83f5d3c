from ipaddress import ip_address

import pytest

import remit
from remit.core.network import NetworkPolicy, is_public, normalise_host

POLICY = NetworkPolicy(["api.example.com", "*.example.org", "10.0.0.5:443", "localhost:8080"], ["mirror.example.com"])


@pytest.mark.parametrize(
    ("written", "meant"),
    [("API.Example.COM.", "api.example.com"), ("bücher.example", "xn--bcher-kva.example"), ("[0:0::1]", "::1")],
)
def test_a_host_has_one_spelling(written, meant):
    assert normalise_host(written) == meant


@pytest.mark.parametrize(
    "host",
    ["", "a\0.example.org", "a b", "a..b", "a@b", "a%2eb", "a.b\n", "127.1", "0x7f000001", "010.0.0.1", "::1%lo"],
)
def test_what_resolvers_might_read_differently_is_no_host(host):
    with pytest.raises(ValueError):
        normalise_host(host)


@pytest.mark.parametrize(
    ("host", "port", "access"),
    [
        ("api.example.com", 443, "allow"),
        ("api.example.com", 22, None),
        ("x.api.example.com", 443, None),
        ("a.b.example.org", 80, "allow"),
        ("example.org", 80, None),
        ("notexample.org", 80, None),
        ("mirror.example.com", 443, "download"),
    ],
)
def test_rules_match_whole_labels_and_ports(host, port, access):
    assert POLICY.access(host, port) == access


def test_a_mirror_takes_no_uploads():
    assert "downloads only" in POLICY.refusal("PUT", "mirror.example.com", 80, "/package")
    assert POLICY.refusal("POST", "mirror.example.com", 80, "/repo/git-upload-pack") is None


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"),
    ],
)
def test_a_listed_name_does_not_open_a_private_address(address):
    assert not POLICY.permits_address("api.example.com", 443, ip_address(address))


def test_public_and_listed_addresses_are_permitted():
    assert is_public(ip_address("93.184.216.34")) and is_public(ip_address("2606:2800:220:1::1"))
    assert POLICY.permits_address("api.example.com", 443, ip_address("10.0.0.5"))
    assert not POLICY.permits_address("api.example.com", 80, ip_address("10.0.0.5"))
    assert POLICY.permits_address("localhost", 8080, ip_address("::1"))


@pytest.mark.parametrize("entry", ["*", "https://example.com", "example.com:0", "*.10.0.0.1", "a.*.com"])
def test_a_profile_names_its_bad_host(entry):
    with pytest.raises(remit.UsageError, match=r"extensions\.remit\.network\.allow\.0: .* is not a host"):
        remit.Profile({"extensions": {"remit": {"network": {"allow": [entry]}}}})
