"""Calls of the CEL functions that the generated selectors leave out. Each gives a value that `%s` can print."""

ADDRESSES = ["10.0.0.1", "127.0.0.9", "0.0.0.0", "255.255.255.255", "169.254.1.1", "224.0.0.5", "224.1.0.5", "::", "::1",
             "fe80::1", "ff12::1", "ff05::1", "2001:DB8::1", "2001:db8:0:0:1:0:0:1", "::1.2.3.4", "::ffff:1.2.3.4",
             "fe80::1%eth0", "010.0.0.1", "1.2.3", ""]
RANGES = ["10.0.0.0/8", "10.1.2.3/15", "10.0.0.1/32", "0.0.0.0/0", "2001:db8::1/33", "10.0.0.0/33",
          "10.0.0.0/08", "10.0.0.0"]
URLS = ["https://user:pw@example.com:80/a%2Fb/c?x=1&x=2&y=a+b%21&z#part", "HTTP://[::1]:8/", "http://[::1]", "/a b/é?k=v",
        "/plain", "mailto:name@example.com", "https://example.com", "https://example.com:/", "https://a:b:c/", "../up",
        "https://exa mple.com/", "https://example.com/%zz", "https://example.com:port/", "/?a=%zz&b=1;2&c=3",
        "file:///x", ""]
FORMATS = ["dns1123Label", "dns1123Subdomain", "dns1035Label", "dns1123LabelPrefix", "dns1123SubdomainPrefix",
           "dns1035LabelPrefix", "qualifiedName", "labelValue", "uri", "uuid", "byte", "date", "datetime"]
TEXTS = ["", "a", "a-", "a.-", "1a", "a.b", "A_b", "x.io/Name", "/a", "a" * 64, "123e4567-e89b-12d3-a456-426614174000",
         "aGk=", "aGk", "2024-02-29", "2023-02-29", "2024-02-29T23:59:59.5+01:00", "2024-02-29T24:00:00Z"]
PARTS = ["FullYear", "Month", "Date", "DayOfMonth", "DayOfYear", "DayOfWeek", "Hours", "Minutes", "Seconds", "Milliseconds"]
OTHERS = r"""
size(b'\xff\101é')
string(b'\xc3\xa9')
timestamp('2020-01-01T00:00:00.50Z') + duration('1h30m')
timestamp('2020-01-01T02:00:00+02:00') == timestamp(1577836800)
int(timestamp('1969-12-31T23:59:59.5Z'))
timestamp('2020-03-01T00:00:00Z') - timestamp('2020-02-01T00:00:00Z')
timestamp('9999-12-31T23:59:59Z') + duration('1s')
timestamp('9999-01-01T00:00:00Z') - timestamp(0)
timestamp(device.driver)
duration(device.driver)
timestamp(0) - duration('1ms') < timestamp(0) && duration('-1s') < duration('1us')
duration('1.5h') - duration('100ms')
[duration('1.5h').getHours(), duration('1.5h').getMinutes(), duration('-2500ms').getSeconds(), int(duration('1µs'))]
duration('2500ms').getMilliseconds()
[duration('1s'), duration('2s')].sum()
[timestamp(2), timestamp(1)].min()
timestamp(0).getHours('Nowhere/City')
{'a': 'x', 'b': 'y'}.transformMapEntry(key, value, {value: key})
[5, 6, 7].transformMapEntry(i, value, i != 1, {value: i})
[5, 6].transformMapEntry(i, value, {0: value})
optional.unwrap([optional.of(1), optional.none()]) + [optional.none(), optional.of(2)].unwrapOpt()
strings.quote('a\a\n\x01é\'"\\')
'%d %b %o %x %X %x %b%%'.format([-1234567, 5, 9u, -255, 'hi', b'\xff', true])
'%f %.2f %.0f %.1f'.format([1234.5, -1234567.125, 2.5, 0.25])
'%e %.2e'.format([1234.5, 0.00012])
'%f %s %s'.format([1.0 / 0.0, 0.0 / 0.0, 1e21])
'%s|%s|%s|%s|%s|%s'.format([1234.5, 2u, null, true, b'x', type(1)])
[dyn(1.5), dyn('a\n"é'), dyn(b'x'), dyn(2u), dyn(null), dyn(duration('1s')), dyn(timestamp(0))]
{'b': [1], 'a': [2]}
'%d'.format([dyn(1.5)])
'%f'.format([dyn(3)])
(device.driver == '' ? '' : '%s %s').format([1])
(device.driver == '' ? '' : '%s').format([1, 2])
(device.driver == '' ? '' : '%q').format([1])
[type(ip('::')), type(cidr('::/0')), type(url('/')), type(format.uri()), type(duration('1s')), type(timestamp(0))]
""".strip().split("\n")


def calls() -> list[str]:
    tests = ["isUnspecified", "isLoopback", "isLinkLocalUnicast", "isLinkLocalMulticast", "isGlobalUnicast"]
    getters = ["getScheme", "getHost", "getHostname", "getPort", "getEscapedPath", "getQuery"]

    def listed(items) -> str:
        return "[" + ", ".join(f"dyn({each})" for each in items) + "]"

    found = list(OTHERS)
    for text in ADDRESSES:
        facts = [f"string(ip('{text}'))", f"ip('{text}').family()", f"ip.isCanonical('{text}')"]
        found.append(f"isIP('{text}') ? {listed(facts + [f'ip({text!r}).{test}()' for test in tests])} : []")
    for text in RANGES:
        facts = ["string(c)", "string(c.masked())", "string(c.ip())", "c.prefixLength()", "c.containsIP('10.1.0.1')",
                 "c.containsIP(ip('2001:db8:7fff::'))", "c.containsCIDR('10.0.0.0/15')",
                 "c.containsCIDR(cidr('10.0.0.0/7'))"]
        found.append(f"isCIDR('{text}') ? cel.bind(c, cidr('{text}'), {listed(facts)}) : []")
    found += [f"isURL('{text}') ? {listed(f'url({text!r}).{getter}()' for getter in getters)} : []" for text in URLS]
    found += [listed(f"format.{name}().validate('{text}').hasValue()" for text in TEXTS) for name in FORMATS]
    found += [listed(f"timestamp('2024-01-01T03:04:05.678Z').get{part}({zone})" for part in PARTS)
              for zone in ("", "'-08:30'", "'UTC'")]
    return found


def selector_showing(call: str) -> str:
    """Fails with "no such key: VALUE"."""
    return f"{{'': true}}['%s'.format([dyn({call})])]"
